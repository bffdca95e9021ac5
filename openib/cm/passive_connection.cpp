#include "openib/cm/passive_connection.h"

#include <algorithm>

#include "openib/cm/ece.h"

namespace dapl::cm {
namespace {

constexpr const char* kRequesterGone =
    "the peer has given up its request; accept sooner, or raise its timeout";

// Data usually leads the last message by microseconds, and then rdma_notify would do harm: if a disconnect
// overtakes its work, the kernel goes on repeating the accept, and rdma_destroy_id blocks for a minute.
constexpr auto kNotifyDelay = std::chrono::seconds(1);

// OFA dapl ignores the accepting endpoint's depths, so consumers may have left them at zero.
uint8_t agreed_depth(uint8_t peers, uint32_t ours, int devices) {
  return static_cast<uint8_t>(std::min<uint32_t>({peers, ours != 0 ? ours : devices, RDMA_MAX_RESP_RES - 1}));
}

}  // namespace

void refuse(rdma_cm_id* request) noexcept {
  rdma_reject(request, kProviderReject.data(), kProviderReject.size());
}

PassiveConnection::PassiveConnection(const ManagerState& manager, Event& request) noexcept
    : CmaConnection(manager, State::Requested),
      peers_reads_in_(request.reads_in),
      peers_reads_out_(request.reads_out),
      notify_(manager.loop, [this] { rdma_notify(id_.get(), IBV_EVENT_COMM_EST); }),
      deadline_(manager.loop, [this] {
        if (state() == State::Accepted) end_unconfirmed();
      }) {
  id_ = std::move(request.request);
  id_->context = static_cast<IdEvents*>(this);
  note_ports();
}

PassiveConnection::~PassiveConnection() {
  if (id_ && !answered_) refuse(id_.get());
}

void PassiveConnection::accept(const LocalEnd& local, PrivateData data) {
  if (state() == State::Over) return local.events.ended(Ending::NonPeerRejected, kRequesterGone);

  const ibv_device_attr& device = manager_.port.device_attributes();
  reads_in_ = agreed_depth(peers_reads_in_, local.reads_in, device.max_qp_rd_atom);
  reads_out_ = agreed_depth(peers_reads_out_, local.reads_out, device.max_qp_init_rd_atom);
  attach(local);
  try {
    answer_when_reachable(data);
  } catch (const Error& error) {
    // No way leads back from RTR without losing the posted receives.
    // And a second try cannot help if the fault lies with the peer.
    if (state() == State::Accepted || error.code() == kAbandoned ||
        DAT_GET_TYPE(error.code()) == DAT_INVALID_ADDRESS)
      return fail(error);
    events_ = nullptr;
    throw;
  } catch (const std::bad_alloc&) {
    events_ = nullptr;
    throw;
  }
}

void PassiveConnection::answer(PrivateData data) {
  const bool has_options = apply_peers_ece_options(id_.get(), queue_pair_->native());
  if (library_moves_queue_pair()) {
    if (id_->route.num_paths > 0) check_mtu(static_cast<ibv_mtu>(id_->route.path_rec->mtu));
    enter(State::Accepted);
    lend_queue_pair();
  } else {
    move_to(IBV_QPS_INIT);
    move_to(IBV_QPS_RTR);
    enter(State::Accepted);
    move_to(IBV_QPS_RTS);
  }
  rdma_conn_param reply = parameters(data);
  if (has_options) send_ece_options(id_.get(), queue_pair_->native());
  check_handshake(rdma_accept(id_.get(), &reply), "rdma_accept");
  if (library_moves_queue_pair()) finish_move_by_library();
  answered_ = true;
  deadline_.start(manager_.handshake_time);
}

void PassiveConnection::fail(const Error& error) noexcept {
  error.code() == kAbandoned ? end(Ending::NonPeerRejected, kRequesterGone)
                             : end(Ending::Broken, cause_of(error).data());
}

void PassiveConnection::end_unconfirmed() noexcept {
  end_in_silence(Ending::Broken,
                 formatted("the peer never confirmed the accept; it has ended, is stopped or is cut off "
                           "(DAPL_CM_HANDSHAKE_TIME_MS allows it up to %g s)",
                           std::chrono::duration<double>(manager_.handshake_time).count())
                     .data());
}

// If the kernel refuses, destroying the identifier rejects without the data.
void PassiveConnection::reject(PrivateData data) noexcept {
  if (state() != State::Requested) return;
  enter(State::Over);
  answered_ = true;
  std::array<std::byte, kConsumerReject.size() + kRejectDataLimit> message{};
  std::ranges::copy(data, std::ranges::copy(kConsumerReject, message.begin()).out);
  rdma_reject(id_.get(), message.data(), static_cast<uint8_t>(kConsumerReject.size() + data.size()));
}

void PassiveConnection::established_by_data() noexcept {
  if (state() != State::Accepted) return;
  enter(State::Unconfirmed);
  notify_.start(kNotifyDelay);
}

void PassiveConnection::handle(Event& event) noexcept {
  if (event.type != RDMA_CM_EVENT_ADDR_CHANGE) {
    notify_.stop();
    deadline_.stop();
  }
  if (state() >= State::Established) return handle_common(event);
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED: return establish({});
    case RDMA_CM_EVENT_REJECTED: return end(Ending::NonPeerRejected, kRequesterGone);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR: return end_unconfirmed();
    default: return handle_common(event);
  }
}

}  // namespace dapl::cm
