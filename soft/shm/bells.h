// How a polling consumer learns, from one word, which of its parked rings have been written to.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <memory>
#include <vector>

#include "soft/memory/mapping.h"

namespace dapl::soft {

class Pollable;

inline constexpr size_t kCacheLine = 64;

// One for each adapter, shared with all its peers on this host.
struct BellPage {
  static constexpr uint32_t kBells = 32768;
  static constexpr uint32_t kWords = kBells / 64;
  static constexpr uint32_t kWordsPerGroup = kWords / 64;

  alignas(kCacheLine) std::atomic<uint32_t> polling;
  alignas(kCacheLine) std::atomic<uint64_t> groups;  // a bit for each group of words with a bit set
  alignas(kCacheLine) std::array<std::atomic<uint64_t>, kWords> words;

  // True if the owner is polling, and so needs no other wake-up.
  bool ring(uint32_t bell) {
    const uint32_t word = bell / 64 % kWords;
    words[word] |= uint64_t{1} << bell % 64;
    groups |= uint64_t{1} << word / kWordsPerGroup;
    return polling != 0;
  }
};

class Bells {
 public:
  Bells();

  const Descriptor& file() const { return file_; }
  // A peer's page, mapped once however many connections lead to it.
  std::shared_ptr<Mapping> map_peer(const Descriptor& file);

  uint32_t assign(Pollable& owner);
  void release(uint32_t bell) noexcept;

  // After turning this off, answer once more.
  void set_polling(bool polling) { page_.polling = polling ? 1 : 0; }
  bool any_rung() const { return page_.groups.load(std::memory_order_relaxed) != 0; }

  template <class Wake>
  void answer(Wake wake) noexcept {
    for (uint64_t groups = take(page_.groups); groups != 0; groups &= groups - 1) {
      const uint32_t first = std::countr_zero(groups) * BellPage::kWordsPerGroup;
      for (uint32_t word = first; word < first + BellPage::kWordsPerGroup; ++word) {
        for (uint64_t bits = take(page_.words[word]); bits != 0; bits &= bits - 1) {
          const uint32_t bell = word * 64 + std::countr_zero(bits);
          if (bell < owners_.size() && owners_[bell] != nullptr) wake(*owners_[bell]);
        }
      }
    }
  }

 private:
  static uint64_t take(std::atomic<uint64_t>& bits) { return bits != 0 ? bits.exchange(0) : 0; }

  Descriptor file_;
  Mapping mapping_;
  BellPage& page_;
  std::vector<Pollable*> owners_;
  std::vector<uint32_t> free_;  // with room for every bell assigned so far
  std::map<ino_t, std::weak_ptr<Mapping>> peers_;
};

}  // namespace dapl::soft
