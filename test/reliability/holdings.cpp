#include "test/reliability/holdings.h"

#include <gtest/gtest.h>

#include <utility>

#include "test/support/process.h"
#include "test/support/timing.h"

// Present where a sanitizer has replaced malloc.
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace reliability {
namespace {

size_t count_shared_mappings() {
  const std::string maps = support::read_file("/proc/self/maps");
  size_t count = 0;
  for (size_t at = maps.find("-s "); at != std::string::npos; at = maps.find("-s ", at + 1)) ++count;
  return count;
}

size_t allocated_bytes() {
  const auto sanitizers_count = &__sanitizer_get_current_allocated_bytes;
  return sanitizers_count != nullptr ? sanitizers_count() : support::heap_bytes();
}

}  // namespace

Holdings Holdings::now() {
  return {support::thread_count(), support::descriptor_count(), count_shared_mappings(), allocated_bytes()};
}

Holdings Holdings::settled() {
  Holdings last = now();
  for (;;) {
    support::pause_for(support::kQuietTime);
    const Holdings before = std::exchange(last, now());
    if (before.threads == last.threads && before.descriptors == last.descriptors) return last;
  }
}

void Holdings::expect_return() const { expect_return_with_heap(SIZE_MAX - heap); }

void Holdings::expect_return_with_heap(size_t slack) const {
  const bool returned = support::eventually([&] {
    const Holdings held = now();
    return held.threads <= threads && held.descriptors <= descriptors &&
           held.shared_mappings <= shared_mappings && held.heap <= heap + slack;
  });
  EXPECT_TRUE(returned) << "before: " << text() << "\n after: " << now().text();
}

std::string Holdings::text() const {
  return std::to_string(threads) + " threads, " + std::to_string(descriptors) + " descriptors, " +
         std::to_string(shared_mappings) + " shared mappings, " + std::to_string(heap) + " bytes of heap";
}

}  // namespace reliability
