// What the drivers of RDMA devices do differently, as far as no verb tells it. docs/providers.md gives each
// driver's reasons. The defaults are safe on any device, so an unknown one loses only a little speed.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace dapl::verbs {

struct Driver {
  // Where its library may call write(), which is a cancellation point.
  enum class KernelCalls : uint8_t { None, InSends, InAnyPostOrPoll };

  // Above what any driver without `gathers_inline_data` takes inline.
  static constexpr size_t kLargestUngatheredInline = 512;

  static Driver of(uint32_t vendor, bool ethernet);

  KernelCalls kernel_calls = KernelCalls::InAnyPostOrPoll;
  bool moves_data_by_cpu = false;
  bool resizes_completion_queues = true;  // false where trying can crash
  bool resets_queue_pairs = true;         // a queue pair that has been reset can be used again
  bool names_failed_request = true;       // else a failure lands on the oldest request that is not reported
  bool gathers_inline_data = true;        // else only the first segment of an inline request is sent
  // How long to wait for the event that says that a stopped queue pair has filled its last shared receive.
  // It is long where the event is sure to come, and zero where it never does.
  std::chrono::milliseconds last_receive_timeout{50};
  bool soft_roce = false;
  bool soft_iwarp = false;
};

}  // namespace dapl::verbs
