// Atomic operations count one word of the server's up from zero, so every timed one is checked too.
#include <fmt/format.h>

#include <atomic>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

std::atomic_ref<uint64_t> word_at(const DAT_LMR_TRIPLET& segment) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(bytes_of(segment)));
}

}  // namespace

void reset_atomic_word(const Side& side, const Step& step) {
  if (!is_atomic(step.operation)) return;
  if (!side.is_client()) word_at(side.outgoing(kAtomicSize)) = 0;
  side.barrier();
}

void check_atomic_word(const Side& side, const Step& step, uint64_t operations) {
  if (!is_atomic(step.operation)) return;
  // The client has what the last one found.
  const uint64_t value =
      side.is_client() ? word_at(side.incoming(kAtomicSize)) + 1 : word_at(side.outgoing(kAtomicSize)).load();
  if (value == operations) return;
  throw std::runtime_error(
      fmt::format("wrong data: {} {} operations counted to {}", operations, name_of(step.operation), value));
}

}  // namespace datperf
