#pragma once

#include <memory>
#include <optional>

#include "openib/verbs/async_events.h"
#include "openib/verbs/completion_queue.h"
#include "openib/verbs/device.h"
#include "openib/verbs/memory.h"
#include "openib/verbs/queue_pair.h"
#include "openib/verbs/shared_queue.h"
#include "openib/verbs/throttled_queue.h"
#include "openib/verbs/work_request.h"

namespace dapl::verbs {

// What all queue pairs of an adapter have in common.
struct QueuePairSetting {
  const Port& port;
  AsyncEvents& async_events;
  PortChoices choices;
  unsigned remote_access;
  uint32_t inline_size;
  uint32_t read_segments;
  OwnedCq idle_cq;  // for a direction that is never used, once there is one
};

// The queue pair behind an endpoint. Each of its queues completes in the order posted, so a completion need
// only name its queue. The object outlives those completions, because destroying it drains its completion
// queues. Its life is in device_queue_pair.cpp, posts and completions in transfers.cpp, and binds in
// window_binding.cpp. Guarded by its lane, but for what is atomic or constant.
//
// A request that the consumer suppresses is posted unsignalled, and the next completion on the send queue
// stands for it too (see WorkId). That holds for a failure or a flush as well: a request that fails has a
// completion of its own, so those before it have succeeded. A completion is never far off, since one request
// in 16 is signalled, as is the one that fills the queue. When the core must know about the last few, and
// before the queue pair is stopped, an empty signalled write is posted behind them.
//
// Every request is signalled where that would not work: on drivers that blame a failure on the oldest request
// not yet reported, and on iWARP, whose drivers take no request once the connection has begun to close.
class DeviceQueuePair final : public QueuePair {
 public:
  DeviceQueuePair(const QueuePairSetting& setting, const QueuePairSpec& spec, const Lane& lane,
                  QueuePairEvents& events);
  ~DeviceQueuePair() override;

  DAT_RETURN receive(Segments segments) noexcept override;
  DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept override;
  DAT_RETURN post(const Request& request) noexcept override;
  DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept override;
  void report_all_requests() noexcept override;
  Clock::duration time_to_complete(uint32_t length) const noexcept override;

  void halt() noexcept override;
  void move_to_error() noexcept override;
  bool drain(Guard& guard) noexcept override;
  Clock::duration time_to_flush() const noexcept override;
  void destroy() override;

  ibv_pd* domain() const override { return domain_.native(); }
  Pin pin() override;

  // From the completion queue. The first three are Endpoint's, with the counting that goes with them.
  bool hand_out_request(DAT_EVENT& event) noexcept;
  bool hand_out_receive(uint32_t length, DAT_EVENT& event) noexcept;
  bool hand_out_shared_receive(SharedReceive* receive, uint32_t length, DAT_EVENT& event) noexcept;
  void report(const ibv_wc& completion) noexcept;

  // From asynchronous events, under the control lock.
  void async_failure(const char* cause) noexcept;
  void first_packet_arrived() noexcept;
  void last_receive_reached() noexcept;

 private:
  enum class State : uint8_t {
    Running,
    Flushing,  // a flush has been seen, and its cause has not
    Stopped,   // the core knows why, or has halted it
  };

  void reserve_and_create(const QueuePairSpec& spec);
  bool try_create(const QueuePairSpec& spec, uint32_t request_depth, uint32_t receive_depth);
  void initialise(bool datagram);
  void move_to(ibv_qp_attr attributes, int mask);
  bool try_move_to(ibv_qp_state state) noexcept;

  // These post a request whose opcode, segments and operands have been set. `allowed` masks IBV_SEND_* flags.
  DAT_RETURN submit(ibv_send_wr& request, uint32_t flags, uint32_t length, unsigned allowed,
                    Dependencies dependencies = {}) noexcept;
  DAT_RETURN submit_slow(ibv_send_wr& request, WorkKind kind, uint32_t flags, unsigned allowed,
                         Dependencies dependencies) noexcept;
  // For a request that has no data.
  DAT_RETURN submit_signalled(ibv_send_wr request, WorkKind kind, uint32_t flags,
                              Dependencies dependencies = {}) noexcept;
  DAT_RETURN submit_empty_write(WorkKind kind, uint32_t flags) noexcept;
  DAT_RETURN held(bool success) noexcept;

  // The issue calls return what the driver did. If that is not 0, withdraw() must follow, and
  // gives an errno, or 0 if the request will be flushed.
  void count_in(ibv_send_wr& request, WorkKind kind, unsigned send_flags, bool signalled) noexcept;
  int issue(ibv_send_wr& request) const noexcept;
  int issue(ibv_recv_wr& request) noexcept;
  int issue_any(ibv_send_wr& request) noexcept;
  int withdraw(WorkId id, int result) noexcept;
  static DAT_RETURN refused(uint64_t work_id, int result) noexcept;
  int judge_refusal(int result) noexcept;
  void issue_backlogs() noexcept;

  DAT_RETURN post_bind(const Binding& binding, Window& window);
  DAT_RETURN invalidate(Window& window, WorkKind kind, uint32_t flags) noexcept;

  void report_slow(const ibv_wc& completion) noexcept;
  void report_failure(const ibv_wc& completion) noexcept;
  void stop(State state) noexcept;
  void fail(const char* cause) noexcept;
  void follow_up() noexcept;
  bool requests_pending() const { return requests_.in_device() != 0 && !requests_failed_; }
  bool receives_pending() const { return receives_.in_device() != 0 && !receives_failed_; }
  bool poll_for_flushes() noexcept;
  void drain_completion_queues(Guard& guard) const noexcept;
  void await_last_receive() noexcept;
  void before_destruction() noexcept;
  void after_destruction() noexcept;

  // What a post or a completion touches comes first, so that it takes two cache lines.
  uint8_t unsignalled_ = 0;       // requests in the device since the last signalled one
  uint8_t most_unsignalled_ = 0;  // 0 where every request is signalled
  const Driver::KernelCalls kernel_calls_;
  const uint32_t inline_size_;
  QueuePairEvents& events_;
  ThrottledQueue<ibv_send_wr> requests_;
  ThrottledQueue<ibv_recv_wr> receives_;

  SegmentPacker packer_;
  const QueuePairSetting& setting_;
  const Lane& lane_;
  Domain& domain_;
  SharedQueue* const shared_queue_;
  OwnedPd parent_domain_;  // joins the domain to a thread domain, if there is one
  // Null for a direction that is never used.
  std::optional<CompletionQueue::Reservation> request_room_;
  std::shared_ptr<CompletionQueue::Reservation> receive_room_;
  KeyIndex<DeviceQueuePair>::Entry by_number_;  // while it uses a shared queue
  Deferred follow_up_;                          // for what cannot be done inside a poll

  State state_ = State::Running;
  // A queue that has shown a failure will show no more successes.
  bool requests_failed_ = false;
  bool receives_failed_ = false;
  // Guarded by the control lock.
  bool device_stopped_ = false;  // move_to_error() has worked, so flushes will come
  bool last_receive_reached_ = false;
};

}  // namespace dapl::verbs
