#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <memory>

#include "soft/memory/mapping.h"

namespace dapl::soft {

// Shared memory has one layout for every process of a host, whether of 32 or 64 bits. Words that different
// sides write are this far apart, which is a cache line, or the pair that a processor fetches together.
inline constexpr size_t kSharedLine = 128;
using SharedWord = std::atomic<uint32_t>;
static_assert(SharedWord::is_always_lock_free && sizeof(SharedWord) == sizeof(uint32_t));

// What the peers on this host see of one RingPoller: whether its consumer has polled since it last slept, and
// a bitmap in which they set the ready bits of the idle rings that they have written to. So a poll reads one
// word, however many rings are idle. All of it is a hint, which saves wake-ups: no frame depends on it to be
// taken.
struct Poller {
  static constexpr uint32_t kWordBits = 32;
  static constexpr uint32_t kWords = kSharedLine / sizeof(SharedWord) - 1;
  // Ring number n has bit n % kBits.
  static constexpr uint32_t kBits = kWords * kWordBits;

  alignas(kSharedLine) SharedWord polling;
  SharedWord processor;                     // the one it last polled on, plus one; 0 while it sleeps
  alignas(kSharedLine) SharedWord summary;  // a bit for each of `words` that has one set
  std::array<SharedWord, kWords> words;

  void set_ready(uint32_t ring) {
    const uint32_t word = ring % kBits / kWordBits;
    words[word] |= 1U << ring % kWordBits;
    summary |= 1U << word;
  }

  bool any_ready() const { return summary != 0; }

  // Clears the ready bits, and calls `visit` with the number of each bit that was set.
  template <class Visit>
  void take_ready(Visit visit) {
    for (uint32_t left = summary.exchange(0) % (1U << kWords); left != 0; left &= left - 1) {
      const uint32_t word = std::countr_zero(left);
      for (uint32_t bits = words[word].exchange(0); bits != 0; bits &= bits - 1)
        visit(word * kWordBits + std::countr_zero(bits));
    }
  }
};

// An adapter's Pollers, in memory that all its peers on this host map. Guarded by the control lock.
class PollerTable {
 public:
  // The first stands for all that found no room. It never polls, so their peers always wake them.
  static constexpr uint32_t kSpare = 0;
  using Pollers = std::array<Poller, 1024>;

  // See sealed_memory() for `reserved`.
  explicit PollerTable(bool reserved);

  const Descriptor& file() const { return file_; }
  // A peer's table, mapped once however many connections lead to it.
  std::shared_ptr<Mapping> map_peer(const Descriptor& file);

  uint32_t take() noexcept;
  void give_back(uint32_t number) noexcept;
  Poller& operator[](uint32_t number) const { return (*mapping_.as<Pollers>())[number]; }

 private:
  Descriptor file_;
  Mapping mapping_;
  std::array<bool, std::tuple_size_v<Pollers>> taken_{true};
  std::map<ino_t, std::weak_ptr<Mapping>> peers_;
  size_t peers_after_pruning_ = 0;
};

}  // namespace dapl::soft
