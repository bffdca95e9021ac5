#pragma once

#include <optional>

#include "dapl/base/descriptor.h"
#include "dapl/event/waiter.h"
#include "dapl/object/object.h"

namespace dapl {

class Evd;
struct AttachedToCno;
struct TriggeredCno;

// A consumer notification object (CNO). It remembers every EVD that has triggered it, until the consumer
// has been told of that EVD or has emptied it, so no wake-up is lost.
class Cno final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CNO;

  static void create(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* handle);
  static void create_with_descriptor(Adapter& adapter, DAT_FD* descriptor, DAT_CNO_HANDLE* handle);
  ~Cno() override;

  void query(DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* parameters);
  void modify_agent(DAT_OS_WAIT_PROXY_AGENT agent);
  DAT_RETURN wait(int cancel_state, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd);
  DAT_RETURN take_trigger(DAT_EVD_HANDLE* evd);
  void free();

  void attach(Evd& evd) noexcept;
  void detach(Evd& evd) noexcept;
  // Once its last EVD has been freed, nothing could end their wait.
  void release_waiters_if_unattached() noexcept;
  void trigger(Evd& evd) noexcept;
  void withdraw(Evd& evd) noexcept;

 private:
  explicit Cno(Adapter& adapter);
  void publish() noexcept;
  void run_agent();

  List<Evd, AttachedToCno> attached_;
  List<Evd, TriggeredCno> triggered_;
  List<Waiter> waiters_;
  DAT_OS_WAIT_PROXY_AGENT agent_{};
  bool news_for_agent_ = false;
  std::optional<Doorbell> doorbell_;  // readable while `triggered_` is not empty
  bool doorbell_rung_ = false;
  // Deferred, because an event that the consumer dequeues in the same call should cost no wake-up.
  Deferred publish_;
  Timer agent_call_;
};

}  // namespace dapl
