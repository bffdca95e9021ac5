#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace dapl::ucm {

using TimePoint = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

// Remembers hashes in a fixed amount of memory and with no timer: each for at least `lifetime`, or until
// `capacity` newer ones have come.
class RecentSet {
 public:
  RecentSet(size_t capacity, Duration lifetime);

  void insert(uint64_t hash, TimePoint now) noexcept;
  bool contains(uint64_t hash, TimePoint now) const noexcept;

 private:
  // An open-addressed table, at most half full, that is forgotten as a whole.
  struct Generation {
    std::vector<uint64_t> slots;
    size_t count = 0;
    TimePoint first_insert;
    TimePoint last_insert;

    size_t place_of(uint64_t entry) const;
  };

  size_t capacity_;
  Duration lifetime_;
  Generation young_;
  Generation old_;
};

}  // namespace dapl::ucm
