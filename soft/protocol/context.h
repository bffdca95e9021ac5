#pragma once

#include "dapl/seam/device.h"
#include "soft/memory/key_table.h"

namespace dapl::soft {

// What a transport needs of its queue pair. Called with the lane held.
class TransportOwner {
 public:
  // A message has been refused for want of a shared receive. The owner calls Responder::invite() in time.
  virtual void needs_shared_receive() noexcept = 0;
  // A bind has removed its window's old key. Once no other lane can still be using that, the owner calls
  // Requester::finish_bind().
  virtual void key_removed() noexcept = 0;
  // From a poller: the transport has failed, or its channel has ended. The owner takes it out of the poller.
  virtual void transport_stopped() noexcept = 0;

 protected:
  ~TransportOwner() = default;
};

// What the two halves of a queue pair have in common. After the first failure neither does anything more.
struct Context {
  KeyTable& keys;
  Accessor accessor;
  QueuePairEvents& events;
  TransportOwner& owner;
  bool failed = false;
  Status error_status = DAT_DTO_SUCCESS;  // on the peer's oldest request, if that is what failed

  KeyUser key_user;

  template <class... Arguments>
  bool permits(const Arguments&... arguments) {
    keys.enlist(key_user);
    return keys.permits(arguments...);
  }

  // Each returns false, for the caller to pass on.
  bool fail(const char* cause) {
    if (!std::exchange(failed, true)) events.failed(cause);
    return false;
  }
  bool refuse(Status status, const char* cause) {
    error_status = status;
    return fail(cause);
  }
  bool bad_frame() {
    return refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "the peer sent a frame that breaks the protocol");
  }
};

}  // namespace dapl::soft
