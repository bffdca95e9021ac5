#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

#include "dapl/base/error.h"
#include "dapl/net/interface.h"
#include "dapl/seam/backend.h"
#include "soft/memory/key_table.h"
#include "soft/shm/poller_table.h"

namespace dapl::soft {

// What the device and the connection manager of one open adapter share. The device owns it. Guarded by the
// control lock, but for the constants, and for the key table, which has its own rules.
struct AdapterState {
  // The words of an entry in dat.conf: "INTERFACE [PORT] [tcp] [anyuser]".
  struct Entry {
    explicit Entry(const std::vector<std::string>& words);

    std::string device;  // or what DAPL_SOFT_NETDEV has put in its place
    Address address;
    AutoChoice auto_choice;
    bool tcp_only = false;
    bool any_user = false;
  };

  explicit AdapterState(const BackendContext& context);

  Loop& loop;
  AdapterCounters& counters;

  const Entry entry;
  const Interface interface;
  const std::chrono::seconds silence_limit;
  const bool reserves_shared_memory;

  KeyTable keys;
  // Without it every connection takes TCP. `no_pollers` then says why, unless the entry asks for TCP.
  std::optional<PollerTable> pollers;
  ErrorText no_pollers{};
};

}  // namespace dapl::soft
