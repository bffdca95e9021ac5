#include "soft/shm/bulk_copier.h"

#include <algorithm>
#include <cstring>

#include "dapl/base/clock.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace dapl::soft {

#ifdef __SSE2__

namespace {

// A trial goes round the ring twice, because the first lap finds the lines where the other way left them.
constexpr uint32_t kTrialCopies = 16;
constexpr uint32_t kCopiesPerTrial = 512;

// NOLINTBEGIN(portability-simd-intrinsics)
void copy_past_caches(std::byte* to, const std::byte* from, size_t size) {
  constexpr size_t kUnit = sizeof(__m128i);
  size_t done = -reinterpret_cast<uintptr_t>(to) % kUnit;
  std::memcpy(to, from, done);
  for (; done + kUnit <= size; done += kUnit) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  std::memcpy(to + done, from + done, size - done);
  _mm_sfence();
}
// NOLINTEND(portability-simd-intrinsics)

}  // namespace

void BulkCopier::copy(std::byte* to, const std::byte* from, size_t size) noexcept {
  const uint32_t phase = copies_++ % kCopiesPerTrial;
  // Bypassing also makes the reader fetch from memory, so it must win clearly.
  if (phase == 2 * kTrialCopies) bypassing_ = cost_[0] > cost_[1] + cost_[1] / 2;
  const bool bypass = bypassing_ != (phase / kTrialCopies == 1);
  const Clock::time_point start = Clock::now();
  if (bypass) {
    copy_past_caches(to, from, size);
  } else {
    std::memcpy(to, from, size);
  }
  const uint64_t sample = std::chrono::nanoseconds(Clock::now() - start).count() * kLeastSize / size;

  // Interrupts and page faults only ever add time, so a slow sample counts for little.
  uint32_t& cost = cost_[bypass ? 1 : 0];
  cost = std::min<uint64_t>({sample, cost == 0 ? sample : cost + cost / 4 + 1, UINT32_MAX / 2});
}

#else

void BulkCopier::copy(std::byte* to, const std::byte* from, size_t size) noexcept {
  std::memcpy(to, from, size);
}

#endif

}  // namespace dapl::soft
