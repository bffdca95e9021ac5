#pragma once

#include <utility>

#include "test/support/check.h"

namespace support {

// Owns a DAT object, and converts to its handle. A destructor that cannot free the object fails the test,
// unless the object is already gone, so a test may free it through the API or close the adapter under it.
class Handle {
 public:
  using Free = DAT_RETURN (*)(DAT_HANDLE);

  explicit Handle(Free free_function) : free_(free_function) {}
  Handle(Handle&& other) noexcept : handle_(other.release()), free_(other.free_) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  DAT_HANDLE get() const { return handle_; }
  operator DAT_HANDLE() const { return handle_; }  // NOLINT(google-explicit-constructor)
  // For the output argument of a create call.
  DAT_HANDLE* out() { return &handle_; }
  DAT_HANDLE release() { return std::exchange(handle_, nullptr); }
  // Frees the object now, which must succeed. Gives the stale handle.
  DAT_HANDLE free(Where where = Where());

 private:
  DAT_HANDLE handle_ = nullptr;
  Free free_;  // Null for an object that its adapter owns.
};

}  // namespace support
