// An adapter's librdmacm event channel, and the identifiers on it.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <unordered_map>

#include "dapl/base/descriptor.h"
#include "dapl/loop/loop.h"
#include "dapl/seam/backend.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::cm {

// Destroying an identifier waits for its events to be acknowledged. They always are by then: an event is
// fetched, copied and acknowledged in one hold of the control lock, before anyone hears of it.
struct IdDeleter {
  void operator()(rdma_cm_id* id) const noexcept { rdma_destroy_id(id); }
};
using OwnedId = std::unique_ptr<rdma_cm_id, IdDeleter>;

struct Event {
  rdma_cm_event_type type;
  int status;  // minus an errno, or the transport's reason for a reject
  PrivateData data;
  uint8_t reads_in;  // the depths that the peer asks of us and allows us
  uint8_t reads_out;
  OwnedId request;  // the new identifier of a connection request
};

// What an identifier's context points at.
class IdEvents {
 public:
  // May destroy the identifier.
  virtual void handle(Event& event) noexcept = 0;

 protected:
  ~IdEvents() = default;
};

// Reads the events of all of an adapter's identifiers, and keeps those that must outlive their connections.
// Guarded by the control lock.
class EventChannel {
 public:
  explicit EventChannel(const BackendContext& context);

  void start() { watch_.start(descriptor_.get()); }

  // Handles up to `most` of those that are waiting. Not from inside the handling of one.
  void read_events(int most) noexcept;
  // The events of an identifier without `events` are dropped.
  OwnedId create_id(IdEvents* events, rdma_port_space space = RDMA_PS_TCP);

  // Both keep the identifier until the peer has answered, since only so long does the kernel repeat a lost
  // disconnect request.
  void disconnect(OwnedId id) noexcept;
  void disconnect_once_established(OwnedId id) noexcept { linger(std::move(id)); }
  // On iWARP, destroying an identifier or its queue pair waits until the request has its answer, which can
  // take minutes. So both are kept until then.
  void abandon_request(OwnedId id, verbs::QueuePair& queue_pair) noexcept;

 private:
  struct Lingering {
    verbs::Pin queue_pair;
    OwnedId id;  // destroyed first
  };

  bool request_disconnect(rdma_cm_id* id) noexcept;
  void linger(OwnedId id, verbs::Pin queue_pair = {}) noexcept;
  void handle_lingering(rdma_cm_id* id, const Event& event) noexcept;
  void dispatch(rdma_cm_event* raw) noexcept;

  DeviceEvents& device_events_;
  AdapterCounters& counters_;
  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel_;
  BorrowedDescriptor descriptor_;
  Watch watch_;
  std::unordered_map<rdma_cm_id*, Lingering> lingering_;
  bool device_removed_ = false;
};

}  // namespace dapl::cm
