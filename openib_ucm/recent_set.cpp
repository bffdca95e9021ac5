#include "openib_ucm/recent_set.h"

#include <algorithm>
#include <bit>

namespace dapl::ucm {
namespace {

// Zero marks a free slot.
uint64_t entry_for(uint64_t hash) { return hash | uint64_t{1} << 63; }

}  // namespace

RecentSet::RecentSet(size_t capacity, Duration lifetime) : capacity_(capacity), lifetime_(lifetime) {
  young_.slots.resize(std::bit_ceil(2 * capacity));
  old_.slots.resize(young_.slots.size());
}

size_t RecentSet::Generation::place_of(uint64_t entry) const {
  const size_t mask = slots.size() - 1;
  size_t place = entry & mask;
  while (slots[place] != 0 && slots[place] != entry) place = (place + 1) & mask;
  return place;
}

void RecentSet::insert(uint64_t hash, TimePoint now) noexcept {
  if (young_.count == capacity_ || (young_.count != 0 && now - young_.first_insert >= lifetime_)) {
    std::swap(young_, old_);
    if (young_.count != 0) std::ranges::fill(young_.slots, 0);
    young_.count = 0;
  }
  if (young_.count++ == 0) young_.first_insert = now;
  young_.last_insert = now;
  young_.slots[young_.place_of(entry_for(hash))] = entry_for(hash);
}

bool RecentSet::contains(uint64_t hash, TimePoint now) const noexcept {
  const auto holds = [&](const Generation& generation) {
    return generation.count != 0 && now - generation.last_insert < lifetime_ &&
           generation.slots[generation.place_of(entry_for(hash))] != 0;
  };
  return holds(young_) || holds(old_);
}

}  // namespace dapl::ucm
