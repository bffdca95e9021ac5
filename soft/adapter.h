#pragma once

#include <chrono>

#include "dapl/seam/backend.h"
#include "soft/memory/key_table.h"
#include "soft/progress.h"
#include "soft/shm/copier.h"

namespace dapl::soft {

// What the device and the connection manager of one open adapter share. The device owns it.
struct Adapter {
  // Reads "INTERFACE [PORT] [tcp]" and the settings.
  explicit Adapter(const BackendContext& context);

  CopyOffer copy_offer(uint32_t zone) const;

  Loop& loop;
  AdapterCounters& counters;

  const std::string interface;
  const Address address;
  const bool tcp_only;
  const std::chrono::seconds silence_limit;
  const uint64_t pid_namespace;  // 0: no cross-process copy
  uint64_t probe_word;

  KeyTable keys;
  Gates gates;
  Progress progress;
};

}  // namespace dapl::soft
