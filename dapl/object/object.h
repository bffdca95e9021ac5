#pragma once

#include <cstdint>
#include <utility>

#include "dapl/base/intrusive_list.h"
#include "dapl/object/handle.h"

namespace dapl {

class Adapter;

// Anything a consumer creates on an adapter. The adapter owns it from construction until it is freed or the
// adapter closes, and the adapter's lock guards all of it.
class Object : public ListHook<Object> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  Adapter& adapter() const { return adapter_; }
  AdapterLock& lock() const { return lock_; }
  DAT_HANDLE handle() const { return handle_.get(); }
  void retire() { handle_.retire(); }
  uint32_t users() const { return users_; }

 protected:
  // `self` is the most derived object, which is what the handle leads to.
  Object(Adapter& adapter, DAT_HANDLE_TYPE type, void* self);

  void require_unused(DAT_RETURN_SUBTYPE subtype) const {
    if (users_ != 0) throw Error(failure(DAT_INVALID_STATE, subtype));
  }

 private:
  template <class T>
  friend class Use;

  Adapter& adapter_;
  AdapterLock& lock_;
  Handle handle_;
  uint32_t users_ = 0;
};

// A pointer, perhaps null, that keeps the consumer from freeing what it points at.
template <class T>
class Use {
 public:
  Use(T* object = nullptr) noexcept : object_(object) {
    if (object_ != nullptr) ++object_->users_;
  }
  Use(const Use& other) noexcept : Use(other.object_) {}
  Use& operator=(Use other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Use() {
    if (object_ != nullptr) --object_->users_;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  DAT_HANDLE handle() const { return object_ != nullptr ? object_->handle() : DAT_HANDLE_NULL; }

 private:
  T* object_;
};

}  // namespace dapl
