#include "soft/shm/poller_table.h"

#include <sys/stat.h>

#include <algorithm>

#include "dapl/base/error.h"

namespace dapl::soft {

PollerTable::PollerTable(bool reserved)
    : file_(sealed_memory(sizeof(Pollers), reserved)), mapping_(Mapping::shared(file_, sizeof(Pollers))) {}

std::shared_ptr<Mapping> PollerTable::map_peer(const Descriptor& file) {
  struct stat status {};
  checked(fstat(file.get(), &status), "fstat");
  if (std::shared_ptr<Mapping> known = peers_[status.st_ino].lock()) return known;
  if (peers_.size() > 2 * peers_after_pruning_) {
    std::erase_if(peers_, [](const auto& peer) { return peer.second.expired(); });
    peers_after_pruning_ = peers_.size();
  }
  auto mapping = std::make_shared<Mapping>(Mapping::shared(file, sizeof(Pollers)));
  peers_[status.st_ino] = mapping;
  return mapping;
}

uint32_t PollerTable::take() noexcept {
  auto* const free = std::find(taken_.begin(), taken_.end(), false);
  if (free == taken_.end()) return kSpare;
  *free = true;
  return free - taken_.begin();
}

void PollerTable::give_back(uint32_t number) noexcept { taken_[number] = number == kSpare; }

}  // namespace dapl::soft
