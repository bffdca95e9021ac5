// Making, stopping and destroying a queue pair, and the completions that are rare.
#include "openib/verbs/device_queue_pair.h"

#include <algorithm>

namespace dapl::verbs {
namespace {

// A device may refuse its own max_qp_wr when the requests are large. Queues are then halved, down to this.
constexpr uint32_t kModestDepth = 1024;

// Hardware flushes in microseconds, but hfi1 and soft-RoCE leave it to a kernel thread, which may have to
// wait for a processor.
constexpr auto kPromptFlush = std::chrono::milliseconds(2);
constexpr auto kSlowestFlush = std::chrono::milliseconds(500);

// 40 Mbit/s: a congested link, or a device in software on a busy host.
constexpr auto kSlowestByte = std::chrono::nanoseconds(200);

Status status_of(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_SUCCESS: return DAT_DTO_SUCCESS;
    case IBV_WC_WR_FLUSH_ERR: return DAT_DTO_ERR_FLUSHED;
    case IBV_WC_LOC_LEN_ERR: return DAT_DTO_ERR_LOCAL_LENGTH;
    case IBV_WC_LOC_QP_OP_ERR: return DAT_DTO_ERR_LOCAL_EP;
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_LOC_RDD_VIOL_ERR: return DAT_DTO_ERR_LOCAL_PROTECTION;
    case IBV_WC_MW_BIND_ERR: return DAT_RMR_OPERATION_FAILED;
    case IBV_WC_BAD_RESP_ERR: return DAT_DTO_ERR_BAD_RESPONSE;
    case IBV_WC_REM_ACCESS_ERR: return DAT_DTO_ERR_REMOTE_ACCESS;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_RD_REQ_ERR:
    case IBV_WC_REM_ABORT_ERR: return DAT_DTO_ERR_REMOTE_RESPONDER;
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR: return DAT_DTO_ERR_RECEIVER_NOT_READY;
    default: return DAT_DTO_ERR_TRANSPORT;
  }
}

// After a failure only the id, the status and the queue pair's number are valid.
Arrival arrival_of(const ibv_wc& completion, const Port& port) {
  Arrival arrival{.status = status_of(completion.status)};
  if (completion.status != IBV_WC_SUCCESS) return arrival;
  arrival.length = completion.byte_len;
  const unsigned invalidated = IBV_WC_WITH_INV | (port.driver().soft_roce ? kSoftRoceWithInvalidate : 0);
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    const bool written = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    arrival.kind = written ? Arrival::Kind::WriteWithImmediate : Arrival::Kind::SendWithImmediate;
    arrival.value = completion.imm_data;
  } else if ((completion.wc_flags & invalidated) != 0) {
    arrival.kind = Arrival::Kind::SendWithInvalidate;
    arrival.value = completion.invalidated_rkey;
  }
  return arrival;
}

bool must_signal_all(const Port& port, bool datagram) {
  return port.is_iwarp() || datagram || !port.driver().names_failed_request;
}

OwnedPd join_thread_domain(const Domain& domain, CompletionQueue* request_queue) {
  ibv_td* const thread_domain = request_queue != nullptr ? request_queue->thread_domain() : nullptr;
  if (thread_domain == nullptr) return {};
  ibv_parent_domain_init_attr attributes{.pd = domain.native(), .td = thread_domain};
  return OwnedPd(ibv_alloc_parent_domain(domain.native()->context, &attributes));
}

}  // namespace

DeviceQueuePair::DeviceQueuePair(const QueuePairSetting& setting, const QueuePairSpec& spec, const Lane& lane,
                                 QueuePairEvents& events)
    : kernel_calls_(setting.port.driver().kernel_calls),
      inline_size_(setting.inline_size),
      events_(events),
      packer_(std::max({spec.request_segments, spec.receive_segments, 1U}), setting.port.driver().soft_iwarp),
      setting_(setting),
      lane_(lane),
      domain_(Domain::of(*spec.domain)),
      shared_queue_(spec.receive_queue != nullptr ? SharedQueue::of(spec.shared_queue) : nullptr),
      parent_domain_(join_thread_domain(domain_, CompletionQueue::of(spec.request_queue))),
      follow_up_(lane, [this] { follow_up(); }) {
  assert(WorkId(this, WorkKind::Request).queue_pair() == this);
  try {
    reserve_and_create(spec);
    initialise(spec.datagram);
    if (shared_queue_ != nullptr) {
      const Guard guard(lane_);
      receive_room_->queue().sharers().insert(by_number_, number(), *this);
    }
  } catch (...) {
    qp_.reset();  // before the parent domain
    throw;
  }
}

// A refusal does not say which queue was too deep. The send queue is the likelier, and suffers less from it.
void DeviceQueuePair::reserve_and_create(const QueuePairSpec& spec) {
  const ibv_device_attr& device = setting_.port.device_attributes();
  const uint32_t limit = std::min(device.max_qp_wr, device.max_cqe);
  // Only InfiniBand's connections make a message wait for a receive that is still in the backlog.
  const bool receives_can_wait = !spec.datagram && !setting_.port.is_iwarp();
  if (spec.receive_depth > limit && !receives_can_wait && shared_queue_ == nullptr) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "%s holds at most %u receives for this endpoint; lower max_recv_dtos",
                setting_.port.device_name(), limit);
  }

  const auto may_be_too_deep = [](uint32_t depth) {
    return depth > kModestDepth && (errno == EINVAL || errno == ENOMEM);
  };
  const uint32_t wanted_requests = std::clamp(spec.request_depth, 1U, limit);
  const uint32_t wanted_receives = shared_queue_ != nullptr ? 0 : std::clamp(spec.receive_depth, 1U, limit);
  for (uint32_t requests = wanted_requests, receives = wanted_receives;
       !try_create(spec, requests, receives);) {
    if (may_be_too_deep(requests)) {
      requests /= 2;
    } else if (may_be_too_deep(receives) && receives_can_wait) {
      receives /= 2;
      requests = wanted_requests;
    } else if (inline_size_ != 0 && errno == EINVAL) {
      throw Error(failure(DAT_INVALID_PARAMETER),
                  "ibv_create_qp: %s refuses an endpoint with %u segments and %u bytes of inline data; lower "
                  "max_request_iov or DAPL_MAX_INLINE",
                  setting_.port.device_name(), spec.request_segments, inline_size_);
    } else {
      throw verbs_error("ibv_create_qp", errno);
    }
  }
  if (must_signal_all(setting_.port, spec.datagram)) return;
  // Half of the queue can refill while the other half waits for its completion.
  most_unsignalled_ = std::min(WorkId::kMostUnsignalled, (requests_.depth() - 1) / 2);
}

// False, with errno set, if the device refuses.
bool DeviceQueuePair::try_create(const QueuePairSpec& spec, uint32_t request_depth, uint32_t receive_depth) {
  requests_.set_depth(request_depth);
  receives_.set_depth(receive_depth);
  request_room_.reset();
  receive_room_.reset();
  if (CompletionQueue* queue = CompletionQueue::of(spec.request_queue))
    request_room_.emplace(*queue, request_depth);
  if (CompletionQueue* queue = CompletionQueue::of(spec.receive_queue)) {
    receive_room_ = shared_queue_ != nullptr
                        ? shared_queue_->room_in(*queue)
                        : std::make_shared<CompletionQueue::Reservation>(*queue, receive_depth);
  }

  ibv_qp_init_attr attributes{
      .qp_context = this,
      .send_cq = request_room_ ? request_room_->native() : setting_.idle_cq.get(),
      .recv_cq = receive_room_ ? receive_room_->native() : setting_.idle_cq.get(),
      .srq = shared_queue_ != nullptr ? shared_queue_->native() : nullptr,
      .cap = {.max_send_wr = request_depth,
              .max_recv_wr = receive_depth,
              .max_send_sge = std::max(spec.request_segments, 1U),
              .max_recv_sge = shared_queue_ != nullptr ? 0 : std::max(spec.receive_segments, 1U),
              .max_inline_data = inline_size_},
      .qp_type = spec.datagram ? IBV_QPT_UD : IBV_QPT_RC};
  qp_ = OwnedQp(ibv_create_qp(parent_domain_ ? parent_domain_.get() : domain(), &attributes));
  return static_cast<bool>(qp_);
}

void DeviceQueuePair::initialise(bool datagram) {
  const ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                            .qkey = setting_.choices.qkey,
                            .qp_access_flags = setting_.remote_access,
                            .pkey_index = setting_.choices.pkey_index,
                            .port_num = setting_.port.number()};
  const int partition = setting_.port.is_iwarp() ? 0 : IBV_QP_PKEY_INDEX;
  move_to(initial, IBV_QP_PORT | partition | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
  if (!datagram) return;
  move_to({.qp_state = IBV_QPS_RTR}, 0);
  move_to({.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN);
}

void DeviceQueuePair::move_to(ibv_qp_attr attributes, int mask) {
  check(ibv_modify_qp(native(), &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
}

bool DeviceQueuePair::try_move_to(ibv_qp_state state) noexcept {
  ibv_qp_attr attributes{.qp_state = state};
  return ibv_modify_qp(native(), &attributes, IBV_QP_STATE) == 0;
}

void DeviceQueuePair::report_slow(const ibv_wc& completion) noexcept {
  const WorkId id(completion.wr_id);
  if (id.kind() == WorkKind::SharedReceive) {
    events_.shared_receive_done(id.shared_receive(), arrival_of(completion, setting_.port));
    return shared_queue_->retire();
  }
  if (completion.status != IBV_WC_SUCCESS) return report_failure(completion);
  if (id.kind() == WorkKind::Receive) {
    events_.receive_done(arrival_of(completion, setting_.port));
    if (receives_.remove_from_device(1)) issue_backlogs();
    return;
  }
  assert(id.kind() == WorkKind::Internal);
  for (uint32_t i = 0; i < id.unsignalled(); ++i) events_.request_done(DAT_DTO_SUCCESS);
  if (requests_.remove_from_device(id.unsignalled() + 1)) issue_backlogs();
}

// Only the first failure on each queue says anything: the core flushes all that comes after it.
void DeviceQueuePair::report_failure(const ibv_wc& completion) noexcept {
  const WorkId id(completion.wr_id);
  const bool is_receive = id.kind() == WorkKind::Receive;
  if (is_receive) receives_.remove_from_device(1);
  if (std::exchange(is_receive ? receives_failed_ : requests_failed_, true)) return;
  for (uint32_t i = 0; i < id.unsignalled(); ++i) events_.request_done(DAT_DTO_SUCCESS);

  const Status status = status_of(completion.status);
  if (status == DAT_DTO_ERR_FLUSHED) {
    // iWARP flushes at an orderly close too, and its connection manager always tells how a connection ended.
    return stop(setting_.port.is_iwarp() ? State::Stopped : State::Flushing);
  }
  if (id.kind() == WorkKind::Internal) return fail(ibv_wc_status_str(completion.status));
  stop(State::Stopped);
  is_receive ? events_.receive_done({.status = status}) : events_.request_done(status);
}

void DeviceQueuePair::stop(State state) noexcept {
  assert(lane_.held());
  state_ = std::max(state_, state);
  if (state_ == State::Flushing || requests_.has_backlog() || receives_.has_backlog()) follow_up_.schedule();
  requests_.stop();
  receives_.stop();
}

void DeviceQueuePair::fail(const char* cause) noexcept {
  if (state_ != State::Stopped) events_.failed(cause);
  stop(State::Stopped);
}

void DeviceQueuePair::follow_up() noexcept {
  if (state_ == State::Flushing) {
    // The failure that caused the flush may still be in the other queue, and says more than the flush does.
    constexpr int kMostPolls = 64;
    for (int polls = 0; polls < kMostPolls && poll_for_flushes(); ++polls) {
    }
    if (state_ == State::Flushing)
      fail("the device has stopped the queue pair; look for a failed request at the peer");
  }
  // Only a poll moves a backlog on, and a consumer that watches memory never polls.
  try {
    if (request_room_) request_room_->poll_in_background(requests_.has_backlog());
    if (receive_room_ && shared_queue_ == nullptr) receive_room_->poll_in_background(receives_.has_backlog());
  } catch (const std::exception& error) {
    fail(cause_of(error).data());
  }
}

// One lost packet costs an ACK timeout, and so may the repeat.
Clock::duration DeviceQueuePair::time_to_complete(uint32_t length) const noexcept {
  const auto ack_timeout =
      std::chrono::nanoseconds(int64_t{4096} << ack_timer_.load(std::memory_order_relaxed));
  return 2 * ack_timeout + length * kSlowestByte;
}

void DeviceQueuePair::halt() noexcept {
  const bool running = state_ == State::Running;
  state_ = State::Stopped;
  if (running && !requests_.has_backlog()) report_all_requests();
  stop(State::Stopped);
}

// On iWARP the error state resets the stream, which could lose sends that have completed here; SQD closes it
// in order. Only a dead device refuses the error state, and that moves no more data.
void DeviceQueuePair::move_to_error() noexcept {
  bool closes_in_order = false;
  if (setting_.port.is_iwarp() && connected_) {
    Guard guard(lane_);
    if (requests_pending()) request_room_->drain(guard);
    closes_in_order = requests_.in_device() == 0;
  }
  device_stopped_ = (closes_in_order && try_move_to(IBV_QPS_SQD)) || try_move_to(IBV_QPS_ERR);
}

// Polls a batch from each queue that may still show a success. The first flush on a queue proves that every
// success before it has been seen. True if there may be more.
bool DeviceQueuePair::poll_for_flushes() noexcept {
  const bool more_requests = requests_pending() && request_room_->poll();
  return (receives_pending() && receive_room_->poll()) || more_requests;
}

bool DeviceQueuePair::drain(Guard& guard) noexcept {
  if (requests_pending()) request_room_->drain(guard);
  if (receives_pending() || shared_queue_ != nullptr) receive_room_->drain(guard);
  return !device_stopped_ || (!requests_pending() && !receives_pending());
}

// Only the send queue's flush says which unsignalled requests have succeeded, so that one is worth a long
// wait.
Clock::duration DeviceQueuePair::time_to_flush() const noexcept {
  return requests_pending() && most_unsignalled_ != 0 ? kSlowestFlush : kPromptFlush;
}

void DeviceQueuePair::async_failure(const char* cause) noexcept {
  const Guard guard(lane_);
  events_.failed(cause);
}

void DeviceQueuePair::first_packet_arrived() noexcept {
  const Guard guard(lane_);
  events_.data_arrived();
}

// It also follows every move to the error state; the core has halted the queue pair then, and ignores it.
void DeviceQueuePair::last_receive_reached() noexcept {
  last_receive_reached_ = true;
  if (!setting_.port.is_iwarp()) async_failure("the device has stopped the queue pair; check the peer");
}

// A queue pair that has been stopped may still be filling a shared receive. The event says that it has done
// so.
void DeviceQueuePair::await_last_receive() noexcept {
  const Port& port = setting_.port;
  const bool took_messages = connected_ || qp_->qp_type == IBV_QPT_UD;
  if (!device_stopped_ || !took_messages || port.is_iwarp()) return;
  const Clock::time_point deadline = Clock::now() + port.driver().last_receive_timeout;
  for (Clock::time_point now = Clock::now(); !last_receive_reached_ && now < deadline; now = Clock::now()) {
    if (!setting_.async_events.await(deadline - now)) return;
  }
}

Pin DeviceQueuePair::pin() {
  return pin_all(domain_.pin(), request_room_ ? request_room_->pin() : nullptr,
                 receive_room_ ? receive_room_->pin() : nullptr,
                 shared_queue_ != nullptr ? shared_queue_->pin() : nullptr, parent_domain_.pin(), qp_.pin());
}

void DeviceQueuePair::drain_completion_queues(Guard& guard) const noexcept {
  if (requests_.in_device() != 0) request_room_->drain(guard);
  if (receives_.in_device() != 0 || shared_queue_ != nullptr) receive_room_->drain(guard);
}

// Completions are taken out first. Many drivers discard them along with the queue pair, which would lose the
// buffers of shared receives, and qedr leaves ones that point at its own freed memory.
void DeviceQueuePair::before_destruction() noexcept {
  if (shared_queue_ != nullptr) await_last_receive();
  Guard guard(lane_);
  drain_completion_queues(guard);
  // An ibv_qp may outlive this object only if no completion can name it any more.
  if (requests_.in_device() != 0 || receives_.in_device() != 0) qp_.unpin();
  if (qp_.pinned()) qp_->qp_context = nullptr;
}

// Other drivers leave a queue pair's last completions behind, and those point at this object.
void DeviceQueuePair::after_destruction() noexcept {
  Guard guard(lane_);
  stop(State::Stopped);
  drain_completion_queues(guard);
  if (shared_queue_ != nullptr) receive_room_->queue().sharers().erase(by_number_);
  follow_up();
  follow_up_.cancel();
}

void DeviceQueuePair::destroy() {
  if (!qp_) return;
  before_destruction();
  qp_.destroy("ibv_destroy_qp");
  after_destruction();
}

DeviceQueuePair::~DeviceQueuePair() {
  if (!qp_) return;
  {
    const Guard guard(lane_);
    stop(State::Stopped);
  }
  before_destruction();
  qp_->qp_context = nullptr;  // in case the device refuses, and raises an event later
  qp_.reset();
  after_destruction();
}

}  // namespace dapl::verbs
