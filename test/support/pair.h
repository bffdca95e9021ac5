#pragma once

#include <optional>
#include <string>

#include "test/support/buffer.h"
#include "test/support/endpoint.h"

namespace support {

struct SideOptions {
  size_t buffer_size = 4096;
  DAT_COUNT depth = 16;  // Of both queues, unless there are attributes.
  DAT_COUNT evd_length = 64;
  const DAT_EP_ATTR* attributes = nullptr;
  DAT_CNO_HANDLE cno = nullptr;  // For all three EVDs.
  DAT_SRQ_HANDLE srq = nullptr;
};

// One end of a connection: an endpoint with three EVDs of its own, and a buffer.
struct Side {
  explicit Side(const Host& on_host, const SideOptions& options = {});

  const Host& host;
  Evd receives;
  Evd requests;
  Evd connection;
  Buffer buffer;
  Endpoint ep;
};

// Connects the two, and reads both ESTABLISHED events.
void connect(const Side& active, const Side& passive, Where where = Where());
// The same for an `active` whose request is on its way to the EVD.
void complete_connection(const Side& active, const Evd& request_evd, const Side& passive,
                         Where where = Where());
// `first` disconnects abruptly; reads both DISCONNECTED events.
void disconnect(const Side& first, const Side& second, Where where = Where());
// Sends one patterned message between the starts of the buffers, and checks that it arrived.
void transfer(const Side& from, const Side& to, size_t length = 64, Where where = Where());

// The write with this cookie completes, and its data has landed. On iWARP that takes a read of `target`.
void expect_landed(const Side& initiator, uint64_t cookie_value, DAT_RMR_TRIPLET target,
                   Where where = Where());

// The request with this cookie fails at the peer's memory, and that breaks the connection.
void expect_access_error(const Side& initiator, uint64_t cookie_value, Where where = Where());

// Two connected sides.
struct Pair {
  explicit Pair(const Host& host, const SideOptions& options = {}) : Pair(host, host, options) {}
  Pair(const Host& active_host, const Host& passive_host, const SideOptions& options = {});

  Side active;
  Side passive;
};

}  // namespace support
