#include <algorithm>

#include "openib/cm/link.h"

namespace dapl::cm {
namespace {

constexpr const char* kRequesterGone =
    "the peer has given up its request; accept sooner, or raise its timeout";
constexpr const char* kNeverConfirmed =
    "the peer never confirmed the accept; check that it is still up, or raise DAPL_CM_HANDSHAKE_TIME_MS";

// Data usually leads the last message by microseconds, and then rdma_notify would do harm: if a disconnect
// overtakes its work, the kernel goes on repeating the accept, and rdma_destroy_id blocks for a minute.
constexpr auto kNotifyDelay = std::chrono::seconds(1);

// OFA dapl ignores the accepting endpoint's depths, so consumers may have left them at zero.
uint8_t agreed_depth(uint8_t peers, uint32_t ours, int devices) {
  return static_cast<uint8_t>(std::min<uint32_t>({peers, ours != 0 ? ours : devices, RDMA_MAX_RESP_RES - 1}));
}

// The kernel has had the peer's reject, and refuses to go on. It reports none for a request not yet accepted.
bool is_abandoned(const Error& error) { return error.code() == failure(DAT_INVALID_PARAMETER); }

}  // namespace

PassiveLink::PassiveLink(const Site& site, Event& request) noexcept
    : Link(site, State::Requested),
      peers_reads_in_(request.reads_in),
      peers_reads_out_(request.reads_out),
      notify_(site.loop, [this] { rdma_notify(id_.get(), IBV_EVENT_COMM_EST); }),
      deadline_(site.loop, [this] {
        if (state_ == State::Accepted) end(Ending::Broken, kNeverConfirmed);
      }) {
  id_ = std::move(request.request);
  id_->context = static_cast<IdEvents*>(this);
  note_ports();
}

void PassiveLink::accept(const LocalEnd& local, PrivateData data) {
  if (state_ == State::Over) return local.events.ended(Ending::NonPeerRejected, kRequesterGone);

  const ibv_device_attr& device = site_.port.device_attributes();
  reads_in_ = agreed_depth(peers_reads_in_, local.reads_in, device.max_qp_rd_atom);
  reads_out_ = agreed_depth(peers_reads_out_, local.reads_out, device.max_qp_init_rd_atom);
  attach(local);
  try {
    answer_when_reachable(data);
  } catch (const Error& error) {
    // No way leads back from RTR without losing the posted receives.
    if (state_ == State::Accepted || is_abandoned(error)) return fail(error);
    events_ = nullptr;
    throw;
  }
}

void PassiveLink::answer(PrivateData data) {
  move_to(IBV_QPS_INIT);
  move_to(IBV_QPS_RTR);
  state_ = State::Accepted;
  move_to(IBV_QPS_RTS);
  rdma_conn_param reply = parameters(data);
  checked(rdma_accept(id_.get(), &reply), "rdma_accept");
  deadline_.start(site_.handshake_time);
}

void PassiveLink::fail(const Error& error) noexcept {
  is_abandoned(error) ? end(Ending::NonPeerRejected, kRequesterGone) : end(Ending::Broken, error.what());
}

// If the kernel refuses, destroying the identifier rejects without the data.
void PassiveLink::reject(PrivateData data) noexcept {
  if (std::exchange(state_, State::Over) != State::Requested) return;
  std::array<std::byte, kConsumerReject.size() + kRejectDataLimit> message{};
  std::ranges::copy(data, std::ranges::copy(kConsumerReject, message.begin()).out);
  rdma_reject(id_.get(), message.data(), static_cast<uint8_t>(kConsumerReject.size() + data.size()));
}

void PassiveLink::established_by_data() noexcept {
  if (state_ != State::Accepted) return;
  state_ = State::Unconfirmed;
  notify_.start(kNotifyDelay);
}

void PassiveLink::handle(Event& event) noexcept {
  if (event.type != RDMA_CM_EVENT_ADDR_CHANGE) {
    notify_.stop();
    deadline_.stop();
  }
  if (state_ >= State::Established) return handle_common(event);
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED: return establish({});
    case RDMA_CM_EVENT_REJECTED: return end(Ending::NonPeerRejected, kRequesterGone);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR: return end(Ending::Broken, kNeverConfirmed);
    default: return handle_common(event);
  }
}

}  // namespace dapl::cm
