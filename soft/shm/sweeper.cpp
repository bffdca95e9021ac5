#include "soft/shm/sweeper.h"

#include <sys/mman.h>
#include <unistd.h>

namespace dapl::soft {
namespace {

// If the system refuses, the pages only stay.
void free_whole_pages(std::span<std::byte> range) {
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  const auto start = reinterpret_cast<uintptr_t>(range.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t end = (start + range.size()) / page * page;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_REMOVE);
}

}  // namespace

void Sweeper::watch() noexcept {
  traffic_at_tick_ = traffic();
  released_ = false;
  tick_.start(kTick);
}

void Sweeper::tick() noexcept {
  if (reader_.position() != read_at_rest_) return;  // the next rest starts over
  if (traffic() != traffic_at_tick_) return watch();
  if (!std::exchange(released_, true)) {
    reader_.release_all();
    return tick_.start(kTick);
  }
  for (const std::span<std::byte> range : writer_.vacant_bytes()) free_whole_pages(range);
  traffic_at_sweep_ = traffic();
}

}  // namespace dapl::soft
