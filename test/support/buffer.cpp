#include "test/support/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>

namespace support {
namespace {

// Patterns repeat, so that memcpy and memcmp do the work; with a prime period, so that a misplaced page or
// packet still shows.
using Period = std::array<uint8_t, 1021>;

Period period_of(unsigned seed) {
  Period period;
  uint32_t state = seed * 2654435761U + 1;
  for (uint8_t& byte : period) {
    state = state * 1664525U + 1013904223U;
    byte = static_cast<uint8_t>(1 + (state >> 16) % 255);
  }
  return period;
}

bool repeats(const Period& period, const uint8_t* data, size_t length) {
  const size_t head = std::min(length, period.size());
  return std::memcmp(data, period.data(), head) == 0 && std::memcmp(data, data + head, length - head) == 0;
}

size_t resolve(size_t size, size_t offset, size_t length) { return length == kRest ? size - offset : length; }

}  // namespace

Memory::Memory(size_t size) : size_(size) {
  void* pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  check_system_call(pages != MAP_FAILED, "mmap");
  data_ = static_cast<uint8_t*>(pages);
}

Memory::~Memory() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Memory::fill(unsigned seed, size_t offset, size_t length) const {
  const Period period = period_of(seed);
  length = resolve(size_, offset, length);
  for (size_t done = 0; done < length; done += period.size()) {
    std::memcpy(data_ + offset + done, period.data(), std::min(period.size(), length - done));
  }
}

void Memory::clear() const { std::memset(data_, 0, size_); }

bool Memory::holds(unsigned seed, size_t offset, size_t length) const {
  return repeats(period_of(seed), data_ + offset, resolve(size_, offset, length));
}

bool Memory::is_zero(size_t offset, size_t length) const {
  return repeats(Period{}, data_ + offset, resolve(size_, offset, length));
}

// Through the whole word, because ThreadSanitizer pairs a load only with a store to the same address.
uint8_t Memory::byte(size_t offset) const {
  const size_t within = offset % sizeof(uint64_t);
  return std::bit_cast<std::array<uint8_t, sizeof(uint64_t)>>(word(offset - within))[within];
}

uint64_t Memory::word(size_t offset) const {
  return __atomic_load_n(reinterpret_cast<uint64_t*>(data_ + offset), __ATOMIC_ACQUIRE);
}

void Memory::set_word(size_t offset, uint64_t value) const {
  __atomic_store_n(reinterpret_cast<uint64_t*>(data_ + offset), value, __ATOMIC_RELEASE);
}

Region::Region(const Zone& zone, void* start, size_t size, DAT_MEM_PRIV_FLAGS privileges)
    : Handle(dat_lmr_free), start_(reinterpret_cast<uintptr_t>(start)), length_(size) {
  MUST(dat_lmr_create(zone.adapter(), DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, size, zone, privileges,
                      DAT_VA_TYPE_VA, out(), &local_key_, &remote_key_, nullptr, nullptr));
}

DAT_LMR_TRIPLET Region::local(size_t offset, size_t length) const {
  return {start_ + offset, static_cast<DAT_SEG_LENGTH>(resolve(length_, offset, length)), local_key_};
}

DAT_RMR_TRIPLET Region::remote(size_t offset, size_t length) const {
  return {start_ + offset, static_cast<DAT_SEG_LENGTH>(resolve(length_, offset, length)), remote_key_};
}

}  // namespace support
