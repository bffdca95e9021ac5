#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "dapl/adapter/attributes.h"
#include "dapl/object/object.h"
#include "dapl/seam/backend.h"
#include "dapl/status/inspector.h"

namespace dapl {

class Datagrams;
class Evd;
class Lmr;
class Rmr;
class ServicePoint;
class StatusSocket;
struct Notice;
struct ResolvedPeer;

// A line of dat.conf that names this library.
struct Registration {
  DAT_PROVIDER table;
  DAT_PROVIDER_INFO info;
};

// An interface adapter (IA): a provider's device and connection manager, and all that was created on them.
// Guarded by its control lock. What never changes while it is open, and what is marked, may be used from a
// lane.
class Adapter final : private DeviceEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_IA;

  // These three, and the destructor, take the control lock themselves.
  static std::unique_ptr<Adapter> open(const Registration& entry, const std::string& parameters,
                                       DAT_COUNT async_evd_length);
  static std::unique_ptr<Adapter> open_for_query(const Registration& entry, const std::string& parameters);
  ~Adapter();

  // Makes every handle invalid; deleting the adapter then frees everything.
  void begin_close(DAT_CLOSE_FLAGS flags);

  void query(DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask, DAT_IA_ATTR* adapter_attributes,
             DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider_attributes);

  DAT_HANDLE handle() const { return handle_->get(); }
  // What consumers know this adapter by: the registry's index.
  DAT_IA_HANDLE consumer_handle() const;
  const char* name() const { return entry_.info.ia_name; }
  const Lane& control() const { return loop_.control(); }
  Loop& loop() { return loop_; }
  Device& device() const { return *backend_.device; }
  ConnectionManager& manager() const { return *backend_.manager; }
  const DAT_IA_ATTR& limits() const { return attributes_->adapter(); }
  DAT_IA_ADDRESS_PTR address() const { return limits().ia_address_ptr; }
  Clock::duration drain_time() const { return drain_time_; }
  Evd& async_evd() const { return *async_evd_; }
  AdapterCounters& counters() { return counters_; }
  bool failed() const { return failed_; }
  List<Object, Object>& objects(DAT_HANDLE_TYPE type) { return objects_[type]; }
  Inspector& inspector() { return inspector_; }

  // These four need no lock.
  void count(DAT_IA_COUNTERS counter) { ++counters_[counter]; }
  // Nobody will read another event.
  bool closing() const { return closing_; }
  void post_async(DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept;
  // With a notice that has been made in advance.
  void post_async(std::unique_ptr<Notice> notice, DAT_EVENT_NUMBER number, DAT_HANDLE about,
                  DAT_COUNT reason) noexcept;

  // Breaks the connection of every endpoint whose completions go to this EVD.
  void break_users_of(const Evd& evd) noexcept;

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
    explicit Busy(Adapter& adapter) : adapter_(adapter) { ++adapter_.busy_; }
    ~Busy() { --adapter_.busy_; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    Adapter& adapter_;
  };

  // Objects that consumers and peers name by something other than a handle. Each enters and removes itself.
  struct Directory {
    std::unordered_map<DAT_CONN_QUAL, ServicePoint*> service_point_by_qualifier;
    DAT_CONN_QUAL last_chosen_qualifier = 0;
    List<Datagrams, Datagrams> datagram_endpoints;

    // Lanes read the maps below, so they hold this, and a change needs it as well as the control lock. Only a
    // lock's queue mutex and the schedule's may be taken under it.
    std::mutex mutex;
    std::unordered_map<uint32_t, Lmr*> lmr_by_local_key;
    std::unordered_map<uint32_t, Lmr*> lmr_by_remote_key;
    std::unordered_map<uint32_t, Rmr*> rmr_by_key;
    std::unordered_map<const void*, ResolvedPeer*> peer_by_address_handle;
  };
  Directory& directory() { return directory_; }

  // The port's totals when counting began; null while it is not counting.
  std::unique_ptr<CounterValues>& port_counters_at_start(bool diagnostic) {
    return port_counters_at_start_[diagnostic ? 1 : 0];
  }

 private:
  friend class Object;

  explicit Adapter(const Registration& entry);
  void open_backend(const std::string& parameters);
  bool in_use();

  void port_disturbed(const char* cause) noexcept override;
  void device_failed(const char* cause) noexcept override;

  const Registration& entry_;
  Loop loop_;
  AdapterCounters counters_{};
  Backend backend_;
  std::unique_ptr<Attributes> attributes_;
  std::unique_ptr<Handle> handle_;
  std::array<List<Object, Object>, kQueryHandleType> objects_;  // by handle type
  Directory directory_;
  Inspector inspector_{*this};
  std::unique_ptr<StatusSocket> status_socket_;
  bool summary_at_close_ = false;
  Evd* async_evd_ = nullptr;
  std::array<std::unique_ptr<CounterValues>, 2> port_counters_at_start_;
  Clock::duration drain_time_;
  int busy_ = 0;
  bool failed_ = false;
  std::atomic<bool> closing_ = false;
};

}  // namespace dapl
