#include "openib_scm/active_connection.h"

#include <cerrno>

namespace dapl::scm {

using handshake::Op;

ActiveConnection::ActiveConnection(const ManagerState& manager, const Address& peer, const LocalEnd& local,
                                   PrivateData data)
    : SocketConnection(manager) {
  peer_ = peer;
  local_.emplace(local);
  data_.assign(data);
  proposal_ = fabric_.propose(peer);
  socket_.attach(tcp_socket(AF_INET));
  manager_.keep_alive(socket_.descriptor());
  Address own;
  if (const int error = start_connect(socket_.descriptor(), peer_, own)) {
    connect_failed(error);
    return;
  }
  local_address_ = own.v4;
  // This can fail, and must not once the request is out.
  socket_.watch(Watch::Interest::Read);
  send_request();
}

// Sending also tells how the connect went, and to this host it has usually gone through already.
void ActiveConnection::send_request() {
  handshake::Message request = fabric_.request(*local_, proposal_, data_.view());
  request.socket_address = local_address_;
  const int error = socket_.send(request);
  if (error == EAGAIN) return socket_.watch(Watch::Interest::Write);
  if (error != 0) return connect_failed(error);
  state_ = State::Requested;
  socket_.watch(Watch::Interest::Read);
}

// A listener that is too busy closes a socket unanswered, which is worth another try too.
void ActiveConnection::connect_failed(int error) noexcept {
  const char* const reason = error != 0 ? error_text(error) : "closed without a reply";
  if (error != 0 && error != ECONNREFUSED && error != ECONNRESET && error != EPIPE) {
    return fail(Ending::Unreachable,
                formatted("TCP port %u: %s; check the address, firewalls, and DAPL_SCM_NETDEV on the peer",
                          peer_.port(), reason)
                    .data());
  }
  fail(Ending::NoListener,
       formatted("TCP port %u: %s; check that the peer listens on that qualifier with socket CM%s",
                 peer_.port(), reason,
                 advice_on_own_address(peer_, "set DAPL_SCM_NETDEV on every host").c_str())
           .data());
}

void ActiveConnection::read_reply() {
  handshake::Message reply;
  switch (socket_.receive(reply)) {
    case MessageSocket::Input::Waiting:
      // The remote consumer may take as long as it likes, but a message may not.
      if (socket_.interrupted() && !timer_.running()) timer_.start(manager_.handshake_time);
      return;
    case MessageSocket::Input::Closed:
      if (!socket_.interrupted()) return connect_failed(socket_.error());
      return fail(Ending::NonPeerRejected, "the peer closed the socket in the middle of its reply");
    case MessageSocket::Input::Invalid:
      return fail(Ending::NonPeerRejected,
                  formatted("the peer sent %s (version %u, ours is %u); check what listens on TCP port %u",
                            describe(socket_.verdict()), reply.version, handshake::kVersion, peer_.port())
                      .data());
    case MessageSocket::Input::Complete: break;
  }
  if (reply.op != Op::Reply) {
    close();
    return report_reject(reply);
  }
  timer_.stop();
  state_ = State::Confirming;
  peer_version_ = reply.version;
  data_ = reply.data;
  make_ready(fabric_.agree_to_reply(reply, proposal_));
}

void ActiveConnection::ready() noexcept {
  ++manager_.counters[DCNT_IA_CM_RTU_TX];
  establish(data_.view(), uint32_t{peer_version_} << 16 | static_cast<uint16_t>(Op::ReadyToUse));
}

void ActiveConnection::on_socket() noexcept {
  try {
    if (state_ == State::Connecting) return send_request();
    if (state_ == State::Requested) return read_reply();
    uint32_t word = 0;
    if (socket_.receive(word) != MessageSocket::Input::Waiting)
      fail(Ending::NonPeerRejected, "the peer withdrew its accept");
  } catch (const std::exception& error) {
    fail(Ending::Broken, cause_of(error).data());
  }
}

void ActiveConnection::on_timer() noexcept {
  fail(Ending::NonPeerRejected, "the peer stopped in the middle of its reply");
}

std::string ActiveConnection::awaited() const {
  return std::string(state_ == State::Requested ? "waiting for the reply from" : "connecting to") +
         " TCP port " + std::to_string(peer_.port());
}

}  // namespace dapl::scm
