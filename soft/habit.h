#pragma once

#include <algorithm>
#include <cstdint>

namespace dapl::soft {

// Something that a consumer has done so many times in a row that it is worth counting on. Each time that
// turns out wrong, it takes much longer to believe it again, so being wrong stays rare whatever the pattern.
class Habit {
 public:
  explicit constexpr Habit(uint32_t least) : least_(least), needed_(least) {}

  bool formed() const { return run_ >= needed_; }
  void confirm(uint32_t times = 1) { run_ = std::min(run_ + times, kMostNeeded); }
  // One time speaks against it, which may have been chance.
  void doubt() { run_ -= std::min(run_, kDoubt); }
  // It has ended, at no cost.
  void interrupt() { run_ = 0; }
  // Counting on it has delayed a transfer.
  void refute() {
    run_ = 0;
    needed_ = std::min(needed_ * kPenalty, kMostNeeded);
  }
  // Counting on it has paid for a long while.
  void reward() { needed_ = std::max(needed_ / 2, least_); }

 private:
  static constexpr uint32_t kDoubt = 3;
  static constexpr uint32_t kPenalty = 8;
  static constexpr uint32_t kMostNeeded = 2048;

  uint32_t least_;
  uint32_t needed_;
  uint32_t run_ = 0;
};

}  // namespace dapl::soft
