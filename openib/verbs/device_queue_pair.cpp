// The life of a queue pair, and its less usual completions. Posting is in posting.cpp.
#include "openib/verbs/device_queue_pair.h"

#include <sched.h>

#include <algorithm>

#include "dapl/loop/loop.h"

namespace dapl::verbs {
namespace {

// A device may refuse its own max_qp_wr when the requests are large. Queues are then halved, down to this.
constexpr uint32_t kModestDepth = 1024;

// A device needs microseconds to finish the packet in hand and flush.
constexpr auto kFlushPatience = std::chrono::milliseconds(2);

class Nowhere final : public QueuePairEvents {
  void request_done(Status) noexcept override {}
  void receive_done(const Arrival&) noexcept override {}
  void shared_receive_done(SharedReceive*, const Arrival&) noexcept override {}
  void failed(const char*) noexcept override {}
  void data_arrived() noexcept override {}
};
constinit Nowhere nowhere;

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
  const unsigned invalidated = IBV_WC_WITH_INV | (port.is_soft_roce() ? kSoftRoceWithInvalidate : 0);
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

}  // namespace

DeviceQueuePair::DeviceQueuePair(const QueuePairSetting& setting, const QueuePairSpec& spec,
                                 QueuePairEvents& events)
    : posts_through_kernel_(setting.port.posts_through_kernel()),
      setting_(setting),
      owner_(events),
      shared_queue_(SharedQueue::of(spec.shared_queue)),
      flush_seen_(setting.lock, [this] { explain_flush(); }) {
  create(spec);
  initialise(spec.datagram);
  if (shared_queue_ != nullptr) receive_room_->queue().add_sharer(*this);
}

void DeviceQueuePair::create(const QueuePairSpec& spec) {
  const ibv_device_attr& device = setting_.port.device_attributes();
  CompletionQueue& receive_queue = *CompletionQueue::of(spec.receive_queue);
  const bool shared = shared_queue_ != nullptr;

  uint32_t inline_size = setting_.inline_size;
  for (uint32_t bound = std::min(device.max_qp_wr, device.max_cqe);;) {
    requests_.set_depth(std::clamp(spec.request_depth, 1U, bound));
    receives_.set_depth(shared ? 0 : std::clamp(spec.receive_depth, 1U, bound));
    request_room_.emplace(*CompletionQueue::of(spec.request_queue), requests_.depth());
    receive_room_ = shared ? shared_queue_->room_in(receive_queue)
                           : std::make_shared<CompletionQueue::Reservation>(receive_queue, receives_.depth());

    ibv_qp_init_attr attributes{.qp_context = this,
                                .send_cq = request_room_->native(),
                                .recv_cq = receive_room_->native(),
                                .srq = shared ? shared_queue_->native() : nullptr,
                                .cap = {.max_send_wr = requests_.depth(),
                                        .max_recv_wr = receives_.depth(),
                                        .max_send_sge = std::max(spec.request_segments, 1U),
                                        .max_recv_sge = shared ? 0 : std::max(spec.receive_segments, 1U),
                                        .max_inline_data = inline_size},
                                .qp_type = spec.datagram ? IBV_QPT_UD : IBV_QPT_RC};
    ibv_qp* made = ibv_create_qp(Domain::of(*spec.domain).native(), &attributes);

    const uint32_t deepest = std::max(requests_.depth(), receives_.depth());
    if (made == nullptr && deepest > kModestDepth && (errno == EINVAL || errno == ENOMEM)) {
      bound = deepest / 2;
    } else if (made == nullptr && inline_size != 0 && errno == EINVAL) {
      inline_size = 0;  // it was probed with the plainest of queue pairs
    } else {
      qp_ = {made, "ibv_create_qp"};
      number_ = number();
      inline_bound_ = inline_size == 0 ? 0 : inline_size + 1;
      return;
    }
    receive_room_.reset();
  }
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

QueuePairEvents& DeviceQueuePair::events() const { return reporting_ ? owner_ : nowhere; }

void DeviceQueuePair::report(WorkKind kind, const ibv_wc& completion) noexcept {
  const bool is_receive = kind == WorkKind::Receive;
  const Status status = status_of(completion.status);
  if (status != DAT_DTO_SUCCESS) {
    (is_receive ? receives_stopped_ : requests_stopped_) = true;
    requests_.discard_backlog();
    receives_.discard_backlog();
    explained_ = explained_ || status != DAT_DTO_ERR_FLUSHED;
  }

  if (status == DAT_DTO_ERR_FLUSHED) {
    // iWARP flushes at an orderly close too, and its connection manager always tells how a connection ended.
    if (!explained_ && !setting_.port.is_iwarp()) flush_seen_.schedule();
  } else if (is_receive) {
    events().receive_done(arrival_of(completion, setting_.port));
  } else if (kind != WorkKind::Invalidation || status != DAT_DTO_SUCCESS) {
    // The failure of an invalidation is that of the bind which it prepares.
    events().request_done(status);
  }
  is_receive ? retire_receive() : retire_request();
}

// The failure that caused a flush may still be in the other queue, and says more than the flush does.
void DeviceQueuePair::explain_flush() noexcept {
  drain();
  if (std::exchange(explained_, true)) return;
  events().failed("the device has stopped the queue pair; look for a failed request at the peer");
}

void DeviceQueuePair::report_shared(SharedReceive* receive, const ibv_wc& completion) noexcept {
  owner_.shared_receive_done(receive, arrival_of(completion, setting_.port));
  shared_queue_->retire();
}

void DeviceQueuePair::issue_from_backlog(WorkKind kind) noexcept {
  const int error = kind == WorkKind::Receive
                        ? receives_.issue_oldest([this](ibv_recv_wr& work) { return issue(work); })
                        : requests_.issue_oldest([this](ibv_send_wr& work) { return issue_any(work); });
  if (error == 0) return;
  events().failed(error == ESTALE ? "a request names an RMR, LMR or address handle that has been freed"
                                  : "the device has refused a queued request");
}

void DeviceQueuePair::halt() noexcept {
  explained_ = true;
  requests_.discard_backlog();
  receives_.discard_backlog();

  // On iWARP the error state resets the stream, which could lose sends that have completed here; SQD closes
  // it. Only a dead device refuses the error state, and that moves no more data either.
  const bool may_close = setting_.port.is_iwarp() && requests_.outstanding() == 0;
  const bool flushing = (may_close && try_move_to(IBV_QPS_SQD)) || try_move_to(IBV_QPS_ERR);
  drain();
  if (flushing && flush_pending()) {
    const Clock::time_point deadline = Clock::now() + kFlushPatience;
    do {
      sched_yield();
      drain();
    } while (flush_pending() && Clock::now() < deadline);
  }
  reporting_ = false;
}

// The first flush on a queue proves that every success before it has been seen.
bool DeviceQueuePair::flush_pending() const noexcept {
  return (requests_.outstanding() != 0 && !requests_stopped_) ||
         (receives_.outstanding() != 0 && !receives_stopped_);
}

void DeviceQueuePair::drain() const noexcept {
  if (requests_.outstanding() != 0) request_room_->drain();
  if (receives_.outstanding() != 0 || shared_queue_ != nullptr) receive_room_->drain();
}

// Many drivers discard the completions of a queue pair along with it, and those of shared receives would
// take their buffers with them.
void DeviceQueuePair::before_destruction() noexcept {
  if (shared_queue_ != nullptr) receive_room_->drain();
}

// The others leave them behind.
void DeviceQueuePair::after_destruction() noexcept {
  reporting_ = false;
  requests_.discard_backlog();
  receives_.discard_backlog();
  drain();
  if (shared_queue_ != nullptr) receive_room_->queue().remove_sharer(number_);
}

void DeviceQueuePair::destroy() {
  if (!qp_) return;
  before_destruction();
  qp_.destroy("ibv_destroy_qp");
  after_destruction();
}

DeviceQueuePair::~DeviceQueuePair() {
  if (!qp_) return;
  reporting_ = false;
  before_destruction();
  qp_->qp_context = nullptr;  // in case the device refuses, and raises an event later
  qp_.reset();
  after_destruction();
}

}  // namespace dapl::verbs
