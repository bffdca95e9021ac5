#include "soft/cm/active_connection.h"

#include <cerrno>

#include "dapl/net/network_fault.h"
#include "dapl/net/socket.h"
#include "soft/cm/local_socket.h"

namespace dapl::soft {
namespace {

// No listener drops a client sooner for sending nothing.
constexpr std::chrono::milliseconds kLateRequest{900};
constexpr const char* kOtherInterface =
    "name an interface that reaches the peer in DAPL_SOFT_NETDEV or dat.conf";

}  // namespace

ActiveConnection::ActiveConnection(ManagerState& manager, const Address& peer, const LocalEnd& local,
                                   PrivateData data)
    : SoftConnection(manager), data_(data.begin(), data.end()) {
  peer_ = peer;
  adopt(local);
  if (const uint32_t mark = mark_of(peer.any);
      mark == 0 || manager.host_mark == 0 || mark == manager.host_mark) {
    connect();
    return;
  }
  events_->ended(
      Ending::Unreachable,
      "that loopback address was published on another host, or in another network namespace; for a job "
      "across hosts, set DAPL_SOFT_NETDEV on each to an interface that the others can reach");
}

std::string ActiveConnection::stage() const {
  if (state_ == State::Requested) return "waiting for the remote consumer to accept";
  if (state_ == State::Confirming) return "waiting until RLIMIT_NOFILE allows passing a descriptor";
  return local_ ? "waiting for room in the listener's backlog" : "making the TCP connection";
}

void ActiveConnection::connect() {
  state_ = State::Connecting;
  started_ = Clock::now();
  trace("connecting");
  local_ = adapter_.pollers.has_value();
  if (local_ && connect_unix()) return;
  local_ = false;
  connect_tcp();
}

bool ActiveConnection::connect_unix() {
  LocalConnect result = connect_locally(manager_.opener, peer_);
  const std::optional<uid_t> listener = result.socket ? user_of_unix_peer(result.socket) : std::nullopt;
  if (listener && manager_.is_own_user(*listener)) {
    socket_ = std::move(result.socket);
    // Before the request goes, so that a connect that fails here is not seen by the peer.
    watch_.start(socket_.get());
    if (send_message(socket_, introduction(CmMessage::Kind::Request, data_)) == 0) {
      note_request_sent();
      return true;
    }
    close_socket();
  }
  if (result.busy) back_off();
  return result.busy;
}

void ActiveConnection::connect_tcp() {
  if (peer_.family() != adapter_.entry.address.family()) return connect_failed(EAFNOSUPPORT);
  // A link-local address means nothing without an interface, and the peer's own number for it is not ours.
  if (peer_.family() == AF_INET6) peer_.v6.sin6_scope_id = adapter_.entry.address.v6.sin6_scope_id;
  socket_ = adapter_.interface.socket_for(peer_);
  fail_when_silent(socket_, adapter_.silence_limit);
  set_socket_option(socket_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (bind(socket_.get(), &adapter_.entry.address.any, adapter_.entry.address.length()) != 0)
    return connect_failed(errno);
  Address own;
  if (const int error = start_connect(socket_, peer_, own); error != 0) return connect_failed(error);
  local_port_ = own.port();
  watch_.start(socket_.get(), Watch::Interest::Write);
}

void ActiveConnection::finish_tcp_connect() {
  int error = connect_result(socket_);
  if (error == 0) error = send_message(socket_, introduction(CmMessage::Kind::Request, data_));
  if (error == EAGAIN) return;
  if (error != 0) return connect_failed(error);
  note_request_sent();
  watch_.change(Watch::Interest::Read);
}

void ActiveConnection::note_request_sent() {
  state_ = State::Requested;
  request_was_late_ = Clock::now() - started_ > kLateRequest;
  trace("request sent");
}

void ActiveConnection::connect_failed(int error) noexcept {
  const ConnectFault fault =
      connect_fault(error, adapter_.entry.address, peer_, socket_.get(), kOtherInterface);
  if (fault.kind != ConnectFault::Kind::Refused)
    return abandon(fault.kind == ConnectFault::Kind::Local ? Ending::Broken : Ending::Unreachable,
                   fault.text.data());
  const std::string advice =
      advice_on_own_address(peer_, "name an interface or a subnet in DAPL_SOFT_NETDEV or dat.conf");
  abandon(Ending::NoListener, formatted("%s%s", fault.text.data(), advice.c_str()).data());
}

void ActiveConnection::proceed() {
  state_ == State::Connecting ? finish_tcp_connect() : SoftConnection::proceed();
}

void ActiveConnection::try_again() { state_ == State::Connecting ? connect() : confirm(); }

void ActiveConnection::closed_by_peer() {
  if (state_ != State::Requested || !request_was_late_) return SoftConnection::closed_by_peer();
  close_socket();
  connect();
}

void ActiveConnection::received(const CmMessage& message) {
  if (message.kind == CmMessage::Kind::Reject) {
    const CmMessage reject = message;
    close_socket();
    return events_->ended(Ending::PeerRejected, "the remote consumer rejected it", reject.private_data());
  }
  if (message.kind == CmMessage::Kind::UseTcp && local_ && state_ == State::Requested) {
    close_socket();
    local_ = false;
    state_ = State::Connecting;
    return connect_tcp();
  }
  if (message.kind == CmMessage::Kind::WrongUser) {
    return abandon(
        Ending::NonPeerRejected,
        "the listener is another user's, and a loopback entry serves only its own; to serve all, its "
        "entry in dat.conf needs the word anyuser");
  }
  if (message.kind != CmMessage::Kind::Accept || state_ != State::Requested) {
    return abandon(Ending::NonPeerRejected, "the remote provider refused it; see the log there");
  }
  peer_process_ = message.process;
  data_.assign(message.private_data().begin(), message.private_data().end());
  try {
    if (local_ && message.rings != 0) {
      const std::vector<Descriptor> files = take_files(2);
      rings_.emplace(
          RingChannel::Memory{RingChannel::Role::Active, Mapping::shared(files[1], sizeof(SharedConnection)),
                              adapter_.pollers->map_peer(files[0]), adapter_.reserves_shared_memory});
    }
  } catch (const std::exception& error) {
    give_up_rings(error);
  }
  state_ = State::Confirming;
  trace("accepted");
  confirm();
}

void ActiveConnection::confirm() {
  const CmMessage ready = CmMessage::of(CmMessage::Kind::Ready);
  try {
    if (rings_ && send_with_rings(ready, {adapter_.pollers->file().get()}) == Sent::Later) return;
  } catch (const std::exception& error) {
    give_up_rings(error);
  }
  const int error = rings_ ? 0 : send_message(socket_, ready);
  // If the peer has gone since it accepted, the channel says so.
  if (error != 0 && error != EPIPE && error != ECONNRESET) throw system_error("sendmsg", error);
  establish(data_);
}

void ActiveConnection::abandon(Ending ending, const char* cause) noexcept {
  trace("abandoned");
  close_socket();
  events_->ended(ending, cause);
}

}  // namespace dapl::soft
