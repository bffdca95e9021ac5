// Owning types for the objects of libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <utility>

#include "dapl/base/error.h"

namespace dapl::verbs {

// The error for a failed verbs call. Running out of memory names the limit on locked memory, if there is one.
Error verbs_error(const char* operation, int error_number) noexcept;

// For the calls that return an errno.
inline void check(int result, const char* operation) {
  if (result != 0) throw verbs_error(operation, result == -1 ? errno : std::abs(result));
}

// Whether a destroy call with this result has left nothing to destroy. After a device has been unplugged
// the kernel has already released its objects, and answers EIO.
inline bool is_destroyed(int result) { return result == 0 || result == EIO; }

// After a failed read of an event channel: whether the device has gone, which leaves it ready for ever.
bool channel_is_closed(int descriptor) noexcept;

// Keeps verbs objects from being destroyed. Towner owner can let go of them all the same, and the last Pin
// then destroys them. Make and drop Pins under the control lock.
using Pin = std::shared_ptr<void>;

// Joins pins into one, which drops the last of them first: so name a parent before its children.
template <class... Pins>
Pin pin_all(Pins... pins) {
  using All = std::array<Pin, sizeof...(pins)>;
  return std::make_shared<All>(All{std::move(pins)...});
}

template <class Object, int (*Destroy)(Object*)>
class Owned {
 public:
  Owned() = default;
  explicit Owned(Object* object_or_null) noexcept : object_(object_or_null) {}
  // Takes the result of a call such as ibv_alloc_pd; throws if it failed.
  Owned(Object* object, const char* operation) : object_(object) {
    if (object_ == nullptr) throw verbs_error(operation, errno);
  }
  Owned(Owned&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)), deferred_owner_(std::move(other.deferred_owner_)) {}
  Owned& operator=(Owned&& other) noexcept {
    reset();
    object_ = std::exchange(other.object_, nullptr);
    deferred_owner_ = std::move(other.deferred_owner_);
    return *this;
  }
  ~Owned() { reset(); }

  Object* get() const { return object_; }
  Object* operator->() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

  // Throws, and keeps the object, if the device refuses.
  void destroy(const char* operation) {
    if (object_ == nullptr || pinned()) return reset();
    if (const int result = Destroy(object_); !is_destroyed(result)) check(result, operation);
    object_ = nullptr;
  }

  void reset() noexcept {
    Object* const object = std::exchange(object_, nullptr);
    if (object == nullptr) return;
    if (const auto owner = std::exchange(deferred_owner_, {}).lock()) {
      owner->object_ = object;
    } else {
      Destroy(object);
    }
  }

  Pin pin() {
    std::shared_ptr<Owned> owner = deferred_owner_.lock();
    if (!owner) deferred_owner_ = owner = std::make_shared<Owned>();
    return owner;
  }
  bool pinned() const { return object_ != nullptr && !deferred_owner_.expired(); }
  void unpin() noexcept { deferred_owner_.reset(); }

 private:
  Object* object_ = nullptr;
  std::weak_ptr<Owned> deferred_owner_;  // what the pins share: it takes the object when this lets go
};

// The calls behind these have internal linkage, which a template argument in a header must not have.
int deallocate_window(ibv_mw* window);
int deallocate_thread_domain(ibv_td* domain);

using OwnedContext = Owned<ibv_context, ibv_close_device>;
using OwnedPd = Owned<ibv_pd, ibv_dealloc_pd>;
using OwnedTd = Owned<ibv_td, deallocate_thread_domain>;
using OwnedMr = Owned<ibv_mr, ibv_dereg_mr>;
using OwnedMw = Owned<ibv_mw, deallocate_window>;
using OwnedChannel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;
using OwnedCq = Owned<ibv_cq, ibv_destroy_cq>;
using OwnedSrq = Owned<ibv_srq, ibv_destroy_srq>;
using OwnedQp = Owned<ibv_qp, ibv_destroy_qp>;
using OwnedAh = Owned<ibv_ah, ibv_destroy_ah>;

}  // namespace dapl::verbs
