#pragma once

#include <memory>

#include "dapl/endpoint/peer.h"
#include "dapl/loop/loop.h"

namespace dapl {

class Adapter;

// One dat_ep_connect, from the call until its outcome. It keeps the consumer's timeout, and asks again for
// about half a second if nobody listens: the two ends of a job start together, and few programs make the one
// that connects wait for the other's service point.
//
// Guarded by the control lock. Destroy it once the outcome is known, or no longer wanted.
class ConnectAttempt {
 public:
  // The outcome goes to `local.events`, and each Connection that is tried is put in `connection`.
  ConnectAttempt(Adapter& adapter, const LocalEnd& local, std::unique_ptr<Connection>& connection);

  void start(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data);
  // For whoever is told Ending::NoListener. True if another request will follow, so that this is no outcome.
  bool ask_again() noexcept;
  std::string stage() const { return connection_ ? connection_->stage() : "waiting for the peer to listen"; }

 private:
  void request();
  void prepare_next_request() noexcept;
  void request_again() noexcept;
  void time_out() noexcept;

  Adapter& adapter_;
  const LocalEnd local_;
  std::unique_ptr<Connection>& connection_;
  Address peer_;
  DAT_CONN_QUAL qualifier_ = 0;
  StoredData data_;
  Clock::time_point deadline_;
  double timeout_seconds_ = 0;  // for the log
  Clock::duration waited_for_listener_{};
  Clock::duration next_pause_{};
  Timer timeout_;
  Timer pause_;
  Deferred refused_;
};

}  // namespace dapl
