#pragma once

#include "test/support/child.h"
#include "test/support/pair.h"

namespace support {

// A passive Side in a child process, which can be stopped or killed. Between the calls below it sleeps
// outside the library, so it also stands for a consumer that makes no DAT call.
class RemotePeer : public Child {
 public:
  static constexpr size_t kBufferSize = 1 << 20;
  static constexpr DAT_COUNT kDepth = 64;

  explicit RemotePeer(const std::string& adapter, std::vector<std::string> environment = {});

  const Contact& contact() const { return contact_; }
  DAT_RMR_TRIPLET remote(size_t offset = 0, size_t length = kRest) const;

  // Connects `active` to the peer, and reads both ESTABLISHED events.
  void connect_from(const Side& active, Where where = Where()) const;

  void receive(size_t offset, size_t length, uint64_t cookie_value) const;
  void send(size_t offset, size_t length, uint64_t cookie_value) const;
  void fill(unsigned seed, size_t offset, size_t length) const;
  bool holds(unsigned seed, size_t offset, size_t length) const;
  // Handles and pointers in these events mean nothing in this process.
  DAT_EVENT next_receive() const;
  DAT_EVENT next_request() const;
  DAT_EVENT next_connection_event() const;
  // The peer calls exit() with everything open. Gives its status.
  int exit_at_once();

 private:
  Contact contact_;
  DAT_RMR_TRIPLET buffer_;
};

}  // namespace support
