// What the drivers of RDMA devices do differently, as far as no verb tells it. docs/providers.md gives each
// driver's reasons. The defaults are safe on any device, so an unknown one loses only a little speed.
#pragma once

#include <cstdint>

namespace dapl::verbs {

struct Driver {
  // Where its library may call write(), which is a cancellation point.
  enum class KernelCalls : uint8_t { None, InSends, InAnyPostOrPoll };

  static Driver of(uint32_t vendor, bool ethernet);

  KernelCalls kernel_calls = KernelCalls::InAnyPostOrPoll;
  bool moves_data_by_cpu = false;
  bool resizes_completion_queues = true;  // false where trying can crash
  bool resets_queue_pairs = true;         // a queue pair that has been reset can be used again
  bool takes_solicited_sends = true;
  bool arms_for_solicited = true;  // else a completion queue must be armed for all
  bool soft_roce = false;
  bool soft_iwarp = false;
};

}  // namespace dapl::verbs
