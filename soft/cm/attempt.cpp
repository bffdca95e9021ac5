#include "soft/cm/attempt.h"

#include <cerrno>

#include "dapl/net/socket.h"
#include "soft/cm/local_socket.h"

namespace dapl::soft {
namespace {

constexpr std::chrono::milliseconds kRedialDelay{20};

}  // namespace

Attempt::Attempt(Adapter& adapter, const Address& peer, const LocalEnd& local, PrivateData data)
    : Handshake(adapter),
      data_(data.begin(), data.end()),
      redial_(adapter.loop, [this] { guarded([this] { dial(); }); }) {
  peer_ = peer;
  adopt(local);
  dial();
}

void Attempt::accept(const LocalEnd& /*local*/, PrivateData /*data*/) {
  throw Error(failure(DAT_INVALID_STATE));
}

std::string Attempt::stage() const {
  if (requested_) return "waiting for the remote consumer to accept";
  return local_ ? "waiting for room in the listener's backlog" : "making the TCP connection";
}

void Attempt::dial() {
  local_ = !adapter_.tcp_only;
  if (local_ && dial_locally()) return;
  local_ = false;
  dial_tcp();
}

bool Attempt::dial_locally() {
  LocalConnect result = connect_locally(peer_);
  if (result.socket) {
    const Descriptor file = sealed_memory(sizeof(SharedConnection));
    memory_.emplace(Mapping::shared(file, sizeof(SharedConnection)));
    socket_ = std::move(result.socket);
    // Before the request goes, so that a connect that fails here is not seen by the peer.
    watch_.start(socket_.get());
    const int error = send_greeting(socket_, introduction(Greeting::Kind::Request, data_),
                                    {adapter_.progress.bells().file().get(), file.get()});
    requested_ = error == 0;
    if (requested_) return true;
    hang_up();
    memory_.reset();
    // Too many descriptors are on their way to listeners.
    result.busy = error == ETOOMANYREFS;
  }
  if (result.busy) redial_.start(kRedialDelay);
  return result.busy;
}

void Attempt::dial_tcp() {
  if (peer_.family() != adapter_.address.family()) return connect_failed(EAFNOSUPPORT);
  // A link-local address means nothing without an interface, and the peer's own number for it is not ours.
  if (peer_.family() == AF_INET6) peer_.v6.sin6_scope_id = adapter_.address.v6.sin6_scope_id;
  socket_ = tcp_socket(peer_.family());
  // The port that this socket is given must not keep a later listener from its qualifier.
  set_socket_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  set_socket_option(socket_, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (bind(socket_.get(), &adapter_.address.any, adapter_.address.length()) != 0)
    return connect_failed(errno);
  if (const int error = start_connect(socket_, peer_); error != 0) return connect_failed(error);
  watch_.start(socket_.get(), Watch::Interest::Write);
}

void Attempt::finish_tcp_connect() {
  int error = connect_result(socket_);
  if (error == 0) error = send_greeting(socket_, introduction(Greeting::Kind::Request, data_));
  if (error == EAGAIN) return;
  if (error != 0) return connect_failed(error);
  requested_ = true;
  fail_when_silent(socket_, adapter_.silence_limit);
  Address own;
  socklen_t size = sizeof own;
  if (getsockname(socket_.get(), &own.any, &size) == 0) local_port_ = own.port();
  watch_.change(Watch::Interest::Read);
}

void Attempt::connect_failed(int error) noexcept {
  if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) {
    return abandon(Ending::NonPeerRejected, "nobody listens on that address and qualifier");
  }
  const Error cause(DAT_SUCCESS,
                    "no way there from %s (%s); name an interface that reaches the peer in dat.conf",
                    adapter_.address.text().data(), error_text(error));
  abandon(Ending::Unreachable, cause.what());
}

void Attempt::proceed() { requested_ ? Handshake::proceed() : finish_tcp_connect(); }

void Attempt::greeted(const Greeting& greeting) {
  if (greeting.kind == Greeting::Kind::Reject) {
    hang_up();
    return events_->ended(Ending::PeerRejected, "the remote consumer rejected it", greeting.private_data());
  }
  if (greeting.kind != Greeting::Kind::Accept) {
    return abandon(Ending::NonPeerRejected, "the remote provider refused it; see the log there");
  }
  if (memory_) prepare_rings(RingChannel::Role::Active, std::move(*memory_), take_files(1)[0], greeting.copy);
  const int error = send_greeting(socket_, Greeting::of(Greeting::Kind::Ready));
  // If the peer has gone since it accepted, the channel says so.
  if (error != 0 && error != EPIPE && error != ECONNRESET) throw system_error("sendmsg", error);
  establish(greeting.private_data());
}

void Attempt::abandon(Ending ending, const char* cause) noexcept {
  hang_up();
  events_->ended(ending, cause);
}

}  // namespace dapl::soft
