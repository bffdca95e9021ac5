// The provider's one thread and its io_context. Only loop/ includes this: Asio is slow to compile.
#pragma once

// Boost 1.74 uses std::exchange without including it.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <memory>

namespace dapl {

class AlarmClock;
class Lock;
struct Schedule;

class EventThread {
 public:
  // The running thread, or a new one. It is joined when the last owner lets go, so no owner may hold a
  // lock then.
  static std::shared_ptr<EventThread> acquire();

  explicit EventThread(Schedule& schedule);
  ~EventThread();
  EventThread(const EventThread&) = delete;
  EventThread& operator=(const EventThread&) = delete;

  boost::asio::io_context& context() const { return *context_; }
  bool is_current() const noexcept { return pthread_equal(thread_, pthread_self()) != 0; }

 private:
  // Shared with the thread, which outlives this object when a proxy agent closes the last adapter.
  std::shared_ptr<boost::asio::io_context> context_;
  std::weak_ptr<AlarmClock> alarm_clock_;  // its own wait keeps it alive
  pthread_t thread_{};
};

// On the event thread: releases a lock that it has taken for a ready descriptor, which runs the handler.
void run_ready_handlers(Lock& taken) noexcept;

// Lets Asio keep a waiting operation inside the object that waits, so that waiting never allocates.
class WaitStorage {
 public:
  template <class T>
  struct Allocator {
    using value_type = T;

    explicit Allocator(WaitStorage& owner) noexcept : storage(&owner) {}
    template <class U>
    Allocator(const Allocator<U>& other) noexcept : storage(other.storage) {}

    T* allocate(size_t /*one*/) const noexcept {
      static_assert(sizeof(T) <= sizeof(bytes_));
      return reinterpret_cast<T*>(storage->bytes_);
    }
    void deallocate(T* /*pointer*/, size_t /*one*/) const noexcept {}
    bool operator==(const Allocator&) const = default;

    WaitStorage* storage;
  };

  template <class Function>
  struct Handler {
    using allocator_type = Allocator<void*>;
    allocator_type get_allocator() const noexcept { return allocator_type(*storage); }
    void operator()(const boost::system::error_code& /*cancelled or not*/) { function(); }

    WaitStorage* storage;
    Function function;
  };

  // One operation at a time. `function` must keep this storage alive.
  template <class Function>
  Handler<Function> hold(Function function) {
    return {this, std::move(function)};
  }

 private:
  alignas(std::max_align_t) unsigned char bytes_[192];
};

}  // namespace dapl
