#include "openib_ucm/ud_queue.h"

#include <poll.h>

#include <algorithm>

#include "dapl/base/log.h"

namespace dapl::ucm {
namespace {

using namespace std::chrono_literals;

constexpr int kBatch = 32;
constexpr int kBufferAccess = IBV_ACCESS_LOCAL_WRITE;
constexpr size_t kLongestBacklog = 65536;
constexpr auto kFirstRecoveryDelay = 200us;
constexpr auto kRecoveryDelay = 1s;
constexpr int kCloseTimeoutMs = 500;

uint32_t receive_depth(const verbs::Port& port, uint32_t wanted) {
  const ibv_device_attr& device = port.device_attributes();
  return std::min<uint32_t>(wanted, std::min(device.max_qp_wr, device.max_cqe));
}

void move(ibv_qp* queue_pair, ibv_qp_attr attributes, int further_mask) {
  verbs::check(ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | further_mask), "ibv_modify_qp");
}

void discard_completions(ibv_cq* queue) {
  std::array<ibv_wc, kBatch> completions;
  while (ibv_poll_cq(queue, kBatch, completions.data()) > 0) {
  }
}

}  // namespace

UdQueue::UdQueue(Loop& loop, const handshake::Fabric& fabric, DeviceEvents& events, uint32_t size,
                 std::function<void(handshake::Bytes)> deliver, std::function<void()> disturbed)
    : fabric_(fabric),
      events_(events),
      deliver_(std::move(deliver)),
      disturbed_(std::move(disturbed)),
      receive_depth_(receive_depth(fabric.port(), size)),
      memory_((kSendDepth + receive_depth_) * sizeof(Slot)),
      slots_(static_cast<Slot*>(memory_.data()), kSendDepth + receive_depth_),
      domain_(ibv_alloc_pd(fabric.port().context()), "ibv_alloc_pd"),
      region_((ibv_reg_mr)(domain_.get(), slots_.data(), slots_.size() * sizeof(Slot), kBufferAccess),
              "registering the connection manager's buffers (DAPL_UCM_QP_SIZE)"),
      channel_(ibv_create_comp_channel(domain_->context), "ibv_create_comp_channel"),
      notifications_(channel_->fd),
      sends_(ibv_create_cq(domain_->context, kSendDepth, nullptr, channel_.get(), 0), "ibv_create_cq"),
      receives_(ibv_create_cq(domain_->context, static_cast<int>(receive_depth_), nullptr, channel_.get(),
                              fabric.port().next_completion_vector()),
                "ibv_create_cq"),
      watch_(loop, [this] { on_notification(); }),
      more_receives_(loop, [this] { receive_some(); }),
      recovery_(loop, [this] { recover(); }) {
  create_queue_pair();
  open();
  watch_.start(notifications_.get());
}

void UdQueue::create_queue_pair() {
  ibv_qp_init_attr wanted{.send_cq = sends_.get(),
                          .recv_cq = receives_.get(),
                          .cap = {kSendDepth, receive_depth_, 1, 1, 0},
                          .qp_type = IBV_QPT_UD,
                          .sq_sig_all = 1};
  queue_pair_ = verbs::OwnedQp(ibv_create_qp(domain_.get(), &wanted), "ibv_create_qp");
}

UdQueue::~UdQueue() {
  while (!failed_ && (!backlog_.empty() || sends_outstanding() != 0)) {
    await_sends();
    if (failed_ || sends_outstanding() == 0) continue;
    pollfd channel{.fd = notifications_.get(), .events = POLLIN};
    const int ready = poll(&channel, 1, kCloseTimeoutMs);
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0 || take_notification() == nullptr) return;
  }
}

void UdQueue::open() {
  const verbs::PortChoices choices = fabric_.choices();
  move(queue_pair_.get(),
       {.qp_state = IBV_QPS_INIT,
        .qkey = choices.qkey,
        .pkey_index = choices.pkey_index,
        .port_num = fabric_.port().number()},
       IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  for (size_t slot = kSendDepth; slot < slots_.size(); ++slot) post_receive(slot);
  verbs::check(ibv_req_notify_cq(receives_.get(), 0), "ibv_req_notify_cq");
  move(queue_pair_.get(), {.qp_state = IBV_QPS_RTR}, 0);
  move(queue_pair_.get(), {.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN);
}

void UdQueue::note_failure(const char* cause) noexcept {
  if (std::exchange(failed_, true)) return;
  log(Log::Connection, "resetting the connection manager's queue pair: %s", cause);
  recovery_.start(kFirstRecoveryDelay);
}

// One failed send stops a queue pair. A reset keeps its number, and so the adapter's address.
void UdQueue::recover() noexcept {
  try {
    if (fabric_.port().driver().resets_queue_pairs) {
      move(queue_pair_.get(), {.qp_state = IBV_QPS_RESET}, 0);
    } else {
      create_queue_pair();
      events_.port_disturbed(
          "UD CM has had to replace its queue pair, so no new peer can reach this adapter's address; open "
          "the adapter again");
    }
    discard_completions(sends_.get());
    discard_completions(receives_.get());
    handles_in_use_ = {};
    sends_done_ = sends_posted_;
    disturbed_();
    open();
    failed_ = false;
    failure_logged_ = false;
    if (!backlog_.empty()) await_sends();
  } catch (const std::exception& error) {
    if (!std::exchange(failure_logged_, true)) {
      log(Log::Error, "no connection can be made or ended: %s; check the device", cause_of(error).data());
    }
    recovery_.start(kRecoveryDelay);
  }
}

ibv_sge UdQueue::segment(size_t slot, size_t size) const {
  return {reinterpret_cast<uintptr_t>(&slots_[slot]), static_cast<uint32_t>(size), region_->lkey};
}

void UdQueue::post_receive(size_t slot) noexcept {
  ibv_sge buffer = segment(slot, sizeof(Slot));
  ibv_recv_wr request{.wr_id = slot, .sg_list = &buffer, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (ibv_post_recv(queue_pair_.get(), &request, &refused) != 0) note_failure("a receive was refused");
}

void UdQueue::send(const SharedHandle& handle, const handshake::Message& message) noexcept {
  reap_sends();
  if (backlog_.empty() && has_room()) return post_send(handle, message);
  try {
    if (backlog_.size() < kLongestBacklog) backlog_.push_back({handle, message});
  } catch (const std::bad_alloc&) {
    // One more loss.
  }
  await_sends();
}

void UdQueue::post_send(const SharedHandle& handle, const handshake::Message& message) noexcept {
  assert(has_room());
  const size_t slot = sends_posted_ % kSendDepth;
  ibv_sge buffer = segment(
      slot, encode_datagram(message, std::span(slots_[slot].bytes).first<handshake::kMaxDatagramSize>()));
  ibv_send_wr request{.sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND};
  request.wr.ud = {handle->get(), message.destination_qpn, verbs::kDatagramKey};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(queue_pair_.get(), &request, &refused) != 0) return note_failure("a send was refused");
  handles_in_use_[slot] = handle;
  ++sends_posted_;
}

// Sends are reaped by later ones, so that they wake the event thread only while there is a backlog.
void UdQueue::reap_sends() noexcept {
  std::array<ibv_wc, kBatch> completions;
  for (int count = kBatch; count == kBatch && sends_outstanding() != 0;) {
    count = ibv_poll_cq(sends_.get(), kBatch, completions.data());
    for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
      if (completion.status != IBV_WC_SUCCESS) return note_failure(ibv_wc_status_str(completion.status));
      handles_in_use_[sends_done_++ % kSendDepth].reset();
    }
  }
}

// Posts what fits of the backlog. Each send that is then outstanding will make the channel readable.
void UdQueue::await_sends() noexcept {
  if (ibv_req_notify_cq(sends_.get(), 0) != 0) note_failure("its completion queue cannot be armed");
  reap_sends();
  for (; !backlog_.empty() && has_room(); backlog_.pop_front()) {
    post_send(backlog_.front().handle, backlog_.front().message);
  }
}

// The queue that has a completion, or null with errno set.
ibv_cq* UdQueue::take_notification() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &context) != 0) return nullptr;
  ibv_ack_cq_events(queue, 1);
  return queue;
}

void UdQueue::on_notification() noexcept {
  ibv_cq* const queue = take_notification();
  if (queue == nullptr) {
    if (verbs::channel_is_closed(channel_->fd)) watch_.stop();
  } else if (queue == receives_.get()) {
    if (ibv_req_notify_cq(queue, 0) != 0) note_failure("its completion queue cannot be armed");
    receive_some();
  } else if (!backlog_.empty()) {
    await_sends();
  }
}

void UdQueue::receive_some() noexcept {
  std::array<ibv_wc, kBatch> completions;
  const int count = ibv_poll_cq(receives_.get(), kBatch, completions.data());
  for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
    if (completion.status != IBV_WC_SUCCESS) return note_failure(ibv_wc_status_str(completion.status));
    const size_t size = std::clamp<size_t>(completion.byte_len, kRouteHeaderSize, sizeof(Slot));
    deliver_(std::span(slots_[completion.wr_id].bytes).first(size).subspan(kRouteHeaderSize));
    post_receive(completion.wr_id);
  }
  if (count == kBatch) more_receives_.start({});
}

}  // namespace dapl::ucm
