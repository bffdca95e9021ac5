#include "soft/shm/bells.h"

#include <sys/stat.h>

#include "dapl/base/error.h"

namespace dapl::soft {

Bells::Bells()
    : file_(sealed_memory(sizeof(BellPage))),
      mapping_(Mapping::shared(file_, sizeof(BellPage))),
      page_(*mapping_.as<BellPage>()) {}

std::shared_ptr<Mapping> Bells::map_peer(const Descriptor& file) {
  struct stat status {};
  checked(fstat(file.get(), &status), "fstat");
  if (std::shared_ptr<Mapping> known = peers_[status.st_ino].lock()) return known;
  std::erase_if(peers_, [](const auto& peer) { return peer.second.expired(); });
  auto mapping = std::make_shared<Mapping>(Mapping::shared(file, sizeof(BellPage)));
  peers_[status.st_ino] = mapping;
  return mapping;
}

uint32_t Bells::assign(Pollable& owner) {
  if (free_.empty()) {
    if (owners_.size() == BellPage::kBells)
      throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP));
    free_.reserve(std::bit_ceil(owners_.size() + 1));
    owners_.push_back(nullptr);
    free_.push_back(owners_.size() - 1);
  }
  const uint32_t bell = free_.back();
  free_.pop_back();
  owners_[bell] = &owner;
  return bell;
}

void Bells::release(uint32_t bell) noexcept {
  owners_[bell] = nullptr;
  free_.push_back(bell);
}

}  // namespace dapl::soft
