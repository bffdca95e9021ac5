#pragma once

#include <cstdint>
#include <utility>

#include "dapl/base/intrusive_list.h"
#include "dapl/object/handle.h"

namespace dapl {

class Adapter;

// Anything a consumer creates on an adapter. The adapter owns it from construction until it is freed or the
// adapter closes. It is made and destroyed with the control lock held and no lane, and the control lock
// guards whatever its class does not assign to its lane.
class Object : public ListHook<Object> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  Adapter& adapter() const { return adapter_; }
  const Lane& lane() const { return handle_.slot().lane; }
  DAT_HANDLE handle() const { return handle_.get(); }
  void retire() { handle_.retire(); }
  // The device has given up on the completion queue of this EVD or, if that is null, on everything.
  virtual void device_failed(const Object* /*evd*/) noexcept {}

 protected:
  // `self` is the most derived object, which is what the handle leads to.
  Object(Adapter& adapter, DAT_HANDLE_TYPE type, void* self, const Lane* lane = nullptr);

  Slot& slot() const { return handle_.slot(); }

  void require_unused(DAT_RETURN_SUBTYPE subtype) const {
    if (users_ != 0) throw Error(failure(DAT_INVALID_STATE, subtype));
  }

  // For a control call that must keep posts off this one object, but not off its whole lane.
  class Suspended {
   public:
    explicit Suspended(Object& object) : slot_(object.handle_.slot()) {
      const Guard guard(slot_.lane);
      slot_.tag |= Slot::kSuspended;
    }
    ~Suspended() { slot_.tag &= ~Slot::kSuspended; }
    Suspended(const Suspended&) = delete;
    Suspended& operator=(const Suspended&) = delete;

   private:
    Slot& slot_;
  };

 private:
  template <class T>
  friend class Use;

  Adapter& adapter_;
  Handle handle_;
  uint32_t users_ = 0;
};

// A pointer, perhaps null, that keeps the consumer from freeing what it points at. Copy, assign and destroy
// it with the control lock held.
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
