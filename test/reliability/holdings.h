#pragma once

#include <cstddef>
#include <string>

namespace reliability {

// What this process holds that a library could leak.
struct Holdings {
  static Holdings now();
  // As now(), once two looks agree: a joined thread may be listed a moment longer.
  static Holdings settled();

  // Waits for the threads, descriptors and mappings to be no more than these, and fails the test otherwise.
  void expect_return() const;
  // The same, and the heap is at most `slack` bytes larger.
  void expect_return_with_heap(size_t slack) const;
  std::string text() const;

  size_t threads;
  size_t descriptors;
  size_t shared_mappings;  // Rings of the software provider, and queues of a device.
  size_t heap;
};

}  // namespace reliability
