#include "soft/cm/active_connection.h"

#include <cerrno>

#include "dapl/net/socket.h"
#include "soft/cm/local_socket.h"

namespace dapl::soft {
namespace {

// No listener drops a caller sooner.
constexpr std::chrono::milliseconds kLateRequest{900};

}  // namespace

ActiveConnection::ActiveConnection(AdapterState& adapter, const Address& peer, const LocalEnd& local,
                                   PrivateData data)
    : SoftConnection(adapter), data_(data.begin(), data.end()) {
  peer_ = peer;
  adopt(local);
  dial();
}

std::string ActiveConnection::stage() const {
  if (state_ == State::Requested) return "waiting for the remote consumer to accept";
  if (state_ == State::Confirming) return "waiting until RLIMIT_NOFILE allows passing a descriptor";
  return local_ ? "waiting for room in the listener's backlog" : "making the TCP connection";
}

void ActiveConnection::dial() {
  state_ = State::Dialling;
  dialled_ = Clock::now();
  trace("dialling");
  local_ = !adapter_.tcp_only;
  if (local_ && dial_locally()) return;
  local_ = false;
  dial_tcp();
}

bool ActiveConnection::dial_locally() {
  LocalConnect result = connect_locally(peer_);
  if (result.socket) {
    socket_ = std::move(result.socket);
    // Before the request goes, so that a connect that fails here is not seen by the peer.
    watch_.start(socket_.get());
    if (send_greeting(socket_, introduction(Greeting::Kind::Request, data_)) == 0) {
      note_request_sent();
      return true;
    }
    hang_up();
  }
  if (result.busy) back_off();
  return result.busy;
}

void ActiveConnection::dial_tcp() {
  if (peer_.family() != adapter_.address.family()) return connect_failed(EAFNOSUPPORT);
  // A link-local address means nothing without an interface, and the peer's own number for it is not ours.
  if (peer_.family() == AF_INET6) peer_.v6.sin6_scope_id = adapter_.address.v6.sin6_scope_id;
  socket_ = tcp_socket(peer_.family());
  set_socket_option(socket_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (bind(socket_.get(), &adapter_.address.any, adapter_.address.length()) != 0)
    return connect_failed(errno);
  Address own;
  if (const int error = start_connect(socket_, peer_, own); error != 0) return connect_failed(error);
  local_port_ = own.port();
  watch_.start(socket_.get(), Watch::Interest::Write);
}

void ActiveConnection::finish_tcp_connect() {
  int error = connect_result(socket_);
  if (error == 0) error = send_greeting(socket_, introduction(Greeting::Kind::Request, data_));
  if (error == EAGAIN) return;
  if (error != 0) return connect_failed(error);
  note_request_sent();
  fail_when_silent(socket_, adapter_.silence_limit);
  watch_.change(Watch::Interest::Read);
}

void ActiveConnection::note_request_sent() {
  state_ = State::Requested;
  request_was_late_ = Clock::now() - dialled_ > kLateRequest;
  trace("request sent");
}

void ActiveConnection::connect_failed(int error) noexcept {
  if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) {
    const std::string advice =
        advice_on_own_address(peer_, "give the entry \"auto\" or a subnet in dat.conf");
    return abandon(Ending::NoListener,
                   formatted("nobody listens on that address and qualifier%s", advice.c_str()).data());
  }
  abandon(Ending::Unreachable,
          formatted("no way there from %s (%s); name an interface that reaches the peer in dat.conf",
                    adapter_.address.text().data(), error_text(error))
              .data());
}

void ActiveConnection::proceed() {
  state_ == State::Dialling ? finish_tcp_connect() : SoftConnection::proceed();
}

void ActiveConnection::try_again() { state_ == State::Dialling ? dial() : confirm(); }

void ActiveConnection::closed_by_peer() {
  if (state_ != State::Requested || !request_was_late_) return SoftConnection::closed_by_peer();
  hang_up();
  dial();
}

void ActiveConnection::greeted(const Greeting& greeting) {
  if (greeting.kind == Greeting::Kind::Reject) {
    const Greeting reject = greeting;
    hang_up();
    return events_->ended(Ending::PeerRejected, "the remote consumer rejected it", reject.private_data());
  }
  if (greeting.kind != Greeting::Kind::Accept || state_ != State::Requested) {
    return abandon(Ending::NonPeerRejected, "the remote provider refused it; see the log there");
  }
  note_introduction(greeting);
  data_.assign(greeting.private_data().begin(), greeting.private_data().end());
  if (local_) {
    const std::vector<Descriptor> files = take_files(2);
    prepare_rings(RingChannel::Role::Active, Mapping::shared(files[1], sizeof(SharedConnection)), files[0]);
  }
  state_ = State::Confirming;
  trace("accepted");
  confirm();
}

void ActiveConnection::confirm() {
  const Greeting ready = Greeting::of(Greeting::Kind::Ready);
  const int error =
      local_ ? send_greeting(socket_, ready, {adapter_.pollers.file().get()}) : send_greeting(socket_, ready);
  if (error == ETOOMANYREFS) return wait_to_pass_descriptors();
  // If the peer has gone since it accepted, the channel says so.
  if (error != 0 && error != EPIPE && error != ECONNRESET) throw system_error("sendmsg", error);
  establish(data_);
}

void ActiveConnection::abandon(Ending ending, const char* cause) noexcept {
  trace("abandoned");
  hang_up();
  events_->ended(ending, cause);
}

}  // namespace dapl::soft
