#include "soft/shm/page_reclaimer.h"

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

void PageReclaimer::watch() noexcept {
  written_at_check_ = writer_.position().bytes;
  timer_.start(kInterval);
}

void PageReclaimer::check() noexcept {
  if (writer_.position().bytes != written_at_check_) return watch();
  writer_.read_index();
  for (const std::span<std::byte> range : writer_.vacant_bytes()) free_whole_pages(range);
  // What the reader has yet to take stays until the next traffic.
  written_at_reclaim_ = writer_.taken().bytes;
}

}  // namespace dapl::soft
