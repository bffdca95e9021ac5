#pragma once

#include <cstddef>
#include <cstdint>

#include "test/support/adapter.h"

namespace support {

// As a length: up to the end.
constexpr size_t kRest = SIZE_MAX;

// Zeroed pages of its own. A pattern has no zero byte, differs with its seed, and starts at `offset`, so
// one filled at some offset is recognised wherever it is copied to.
class Memory {
 public:
  explicit Memory(size_t size);
  Memory(Memory&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Memory& operator=(Memory&&) = delete;
  ~Memory();

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

  void fill(unsigned seed, size_t offset = 0, size_t length = kRest) const;
  void clear() const;
  bool holds(unsigned seed, size_t offset = 0, size_t length = kRest) const;
  bool is_zero(size_t offset = 0, size_t length = kRest) const;

  // Atomic, for memory that a device writes meanwhile. A word is 8 aligned bytes.
  uint8_t byte(size_t offset) const;
  uint64_t word(size_t offset) const;
  void set_word(size_t offset, uint64_t value) const;

 private:
  uint8_t* data_;
  size_t size_;
};

// An LMR over memory that the caller keeps.
class Region : public Handle {
 public:
  Region(const Zone& zone, void* start, size_t size, DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_ALL_FLAG);

  DAT_LMR_TRIPLET local(size_t offset = 0, size_t length = kRest) const;
  DAT_RMR_TRIPLET remote(size_t offset = 0, size_t length = kRest) const;

 private:
  DAT_VADDR start_;
  size_t length_;
  DAT_LMR_CONTEXT local_key_ = 0;
  DAT_RMR_CONTEXT remote_key_ = 0;
};

// Registered memory. free() ends the registration and keeps the memory.
class Buffer : public Memory, public Region {
 public:
  Buffer(const Zone& zone, size_t bytes, DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_ALL_FLAG)
      : Memory(bytes), Region(zone, data(), bytes, privileges) {}
};

}  // namespace support
