#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "dapl/adapter/attributes.h"
#include "dapl/base/key_index.h"
#include "dapl/object/object.h"
#include "dapl/seam/backend.h"

namespace dapl {

class Datagrams;
class Evd;
class Lmr;
class Rmr;
class ServicePoint;
struct ResolvedPeer;

// A line of dat.conf that names this library.
struct Registration {
  DAT_PROVIDER table;
  DAT_PROVIDER_INFO info;
};

// What every object needs of its interface adapter (IA): the provider's device and connection manager, the
// control lock, and ways to find other objects. OpenAdapter, in api/, opens and closes it.
//
// Guarded by its control lock. What never changes while it is open, and what is marked, may be used from a
// lane.
class Adapter {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_IA;
  using EndpointCounters = std::array<uint64_t, DCNT_EP_ALL_COUNTERS>;

  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  DAT_HANDLE handle() const { return handle_->get(); }
  // What consumers know this adapter by: the registry's index.
  DAT_IA_HANDLE consumer_handle() const;
  const char* name() const { return entry_.info.ia_name; }
  const Lane& control() const { return loop_.control(); }
  Loop& loop() { return loop_; }
  Device& device() const { return *backend_.device; }
  ConnectionManager& manager() const { return *backend_.manager; }
  Attributes& attributes() const { return *attributes_; }
  const DAT_IA_ATTR& limits() const { return attributes_->adapter(); }
  DAT_IA_ADDRESS_PTR address() const { return limits().ia_address_ptr; }
  // Says so if the network interface that has this adapter's address is down; else empty. It asks the kernel.
  ErrorText link_fault() const noexcept;
  Clock::duration drain_time() const { return drain_time_; }
  // Null on an adapter that is only being queried.
  Evd* async_evd() const { return async_evd_; }
  AdapterCounters& counters() { return counters_; }
  // The consumer has called dat_ia_close, even if that was refused.
  bool close_requested() const { return close_requested_; }
  bool failed() const { return failed_; }
  List<Object, Object>& objects(DAT_HANDLE_TYPE type) { return objects_[type]; }
  // The sums over all endpoints that have been freed.
  EndpointCounters& freed_endpoint_counters() { return freed_endpoint_counters_; }

  // These two need no lock.
  void count(DAT_IA_COUNTERS counter) { ++counters_[counter]; }
  // Nobody will read another event.
  bool closing() const { return closing_; }

  // Tells every endpoint: see Object::device_failed().
  void report_device_failure(const Object* evd) noexcept;

  // The live object of this adapter behind a handle, or null.
  template <class T>
  T* find(DAT_HANDLE handle) const {
    const auto* const slot = static_cast<const Slot*>(handle);
    const bool ours =
        Slot::live_tag(handle) == Slot::tag_of(T::kType) && slot->control.lock() == control().lock();
    return ours ? static_cast<T*>(slot->object) : nullptr;
  }

  template <class T>
  T& get(DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype = invalid_handle_subtype(T::kType)) const {
    T* object = find<T>(handle);
    if (object == nullptr) throw Error(failure(DAT_INVALID_HANDLE, subtype));
    return *object;
  }

  template <class T>
  T* get_unless_null(DAT_HANDLE handle) const {
    return handle == DAT_HANDLE_NULL ? nullptr : &get<T>(handle);
  }

  // Keeps the adapter from being torn down while a device works without the control lock.
  class Busy {
   public:
    explicit Busy(Adapter& adapter) : adapter_(adapter) { add(1); }
    ~Busy() {
      add(-1);
      if (adapter_.closing_) adapter_.busy_.notify_all();
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    void add(int change) {
      adapter_.busy_.store(adapter_.busy_.load(std::memory_order_relaxed) + change,
                           std::memory_order_relaxed);
    }

    Adapter& adapter_;
  };

  // Objects that consumers and peers name by something other than a handle. Each enters and removes itself.
  struct Directory {
    std::unordered_map<DAT_CONN_QUAL, ServicePoint*> service_point_by_qualifier;
    DAT_CONN_QUAL last_chosen_qualifier = 0;
    KeyIndex<Lmr> lmr_by_local_key;
    std::vector<Datagrams*> datagram_endpoints;

    // Lanes read the maps below, so they hold this, and a change needs it as well as the control lock. Only a
    // lock's queue mutex and the schedule's may be taken under it.
    std::mutex mutex;
    KeyIndex<Lmr> lmr_by_remote_key;
    KeyIndex<Rmr> rmr_by_key;
    std::unordered_map<const void*, ResolvedPeer*> peer_by_address_handle;
  };
  Directory& directory() { return directory_; }

  // The port's totals when counting began; null while it is not counting.
  std::unique_ptr<CounterValues>& port_counters_at_start(bool diagnostic) {
    return port_counters_at_start_[diagnostic ? 1 : 0];
  }

 private:
  friend class Object;
  friend class OpenAdapter;

  explicit Adapter(const Registration& entry);
  ~Adapter() = default;

  const Registration& entry_;
  Loop loop_;
  AdapterCounters counters_{};
  Backend backend_;
  std::unique_ptr<Attributes> attributes_;
  std::unique_ptr<Handle> handle_;
  std::array<List<Object, Object>, kQueryHandleType> objects_;  // by handle type
  Directory directory_;
  EndpointCounters freed_endpoint_counters_{};
  Evd* async_evd_ = nullptr;
  std::array<std::unique_ptr<CounterValues>, 2> port_counters_at_start_;
  Clock::duration drain_time_;
  std::atomic<int> busy_ = 0;  // atomic only so that a close can wait on it
  bool failed_ = false;
  bool close_requested_ = false;
  std::atomic<bool> closing_ = false;
};

}  // namespace dapl
