#pragma once

#include <optional>

#include "dapl/base/descriptor.h"
#include "dapl/event/proxy_agent.h"
#include "dapl/event/waiter.h"
#include "dapl/object/object.h"

namespace dapl {

class Evd;
struct PolledSinceCnoWait;
struct TriggeredCno;

// A consumer notification object (CNO): one thing to wait on for many EVDs. It remembers every EVD that has
// triggered it, until the consumer has been told of that EVD or has emptied it, so no wake-up is lost.
//
// It shares a lane with its EVDs, which guards it.
class Cno final : public Object, public CacheAligned {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_CNO;

  // The consumer's control calls.
  static void create(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* handle);
  static void create_with_descriptor(Adapter& adapter, DAT_FD* descriptor, DAT_CNO_HANDLE* handle);
  void query(DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* parameters);
  void modify_agent(DAT_OS_WAIT_PROXY_AGENT agent);
  void free();
  ~Cno() override;

  // The consumer's calls on the lane.
  DAT_RETURN wait(Guard& guard, int cancel_state, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd);
  DAT_RETURN take_trigger(DAT_EVD_HANDLE* evd);

  // For its EVDs.
  void attach() noexcept { ++attached_; }
  bool has_waiters() const { return !waiters_.empty(); }
  void detach(Evd& evd) noexcept;
  // Once its last EVD has been freed, nothing could end their wait.
  void release_waiters_if_unattached() noexcept;
  void trigger(Evd& evd) noexcept;
  void withdraw(Evd& evd) noexcept;
  // A device that takes this consumer for one that polls must be told when it sleeps here instead.
  void note_polled(Evd& evd) noexcept;

 private:
  explicit Cno(Adapter& adapter);
  void publish() noexcept;

  size_t attached_ = 0;
  List<Evd, PolledSinceCnoWait> polled_;
  List<Evd, TriggeredCno> triggered_;
  uint64_t triggers_ = 0;
  List<Waiter> waiters_;
  std::optional<EventFd> descriptor_;  // readable while `triggered_` is not empty
  bool descriptor_set_ = false;
  ProxyAgent agent_;
  bool may_have_agent_ = false;  // spares other CNOs the agents' mutex
  // Deferred, because an event that the consumer dequeues in the same call should cost no wake-up.
  Deferred publish_;
};

}  // namespace dapl
