#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace dapl::verbs {

// Zeroed memory for the library to register, in pages of its own. After ibv_fork_init a forked child has no
// registered page, and would crash in malloc if one of them were part of the heap.
class PrivatePages {
 public:
  explicit PrivatePages(size_t size)
      : data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), size_(size) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
  }
  ~PrivatePages() { munmap(data_, size_); }
  PrivatePages(const PrivatePages&) = delete;
  PrivatePages& operator=(const PrivatePages&) = delete;

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void* data_;
  size_t size_;
};

}  // namespace dapl::verbs
