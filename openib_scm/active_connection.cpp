#include "openib_scm/active_connection.h"

#include <cerrno>

#include "dapl/net/network_fault.h"

namespace dapl::scm {

using handshake::Op;

ActiveConnection::ActiveConnection(const ManagerState& manager, const Address& peer, const LocalEnd& local,
                                   PrivateData data)
    : SocketConnection(manager) {
  peer_ = peer;
  local_.emplace(local);
  data_.assign(data);
  proposal_ = fabric_.propose(peer);
  connect();
}

void ActiveConnection::connect() {
  state_ = State::Connecting;
  socket_.attach(manager_.interface.socket_for(peer_));
  manager_.keep_alive(socket_.descriptor());
  Address own;
  if (const int error = start_connect(socket_.descriptor(), peer_, own)) return connect_failed(error);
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

void ActiveConnection::connect_failed(int error) {
  constexpr int kAttempts = 5;  // as in OFA dapl
  constexpr const char* kRemedy = "set DAPL_SCM_NETDEV on every host";
  const Address& own = manager_.interface.address();
  // A listener that is too busy closes a socket unanswered, which is worth another try as a refusal is.
  const bool closed = error == 0 || error == ECONNRESET || error == EPIPE;
  if (!closed && state_ == State::Requested && socket_.all_acknowledged())
    return fail(Ending::Unreachable, connection_fault(error, own, manager_.silence_limit).data());
  // A listener whose backlog is full is silent.
  if (error == ETIMEDOUT && attempt_ < kAttempts) {
    ++attempt_;
    ++manager_.counters[DCNT_IA_CM_ERR_REQ_RETRY];
    return connect();
  }

  const ConnectFault fault =
      connect_fault(closed ? ECONNRESET : error, own, peer_, socket_.descriptor().get(), kRemedy);
  if (fault.kind != ConnectFault::Kind::Refused)
    return fail(fault.kind == ConnectFault::Kind::Local ? Ending::Broken : Ending::Unreachable,
                fault.text.data());
  fail(Ending::NoListener,
       formatted("TCP port %u: %s; check that the peer listens on that qualifier with socket CM%s",
                 peer_.port(), error != 0 ? error_text(error) : "closed without a reply",
                 advice_on_own_address(peer_, kRemedy).c_str())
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
      return fail(
          Ending::NonPeerRejected,
          formatted("the peer sent %s (version %u, ours is %u); check what listens on TCP port %u",
                    describe(socket_.parse_result()), reply.version, handshake::kVersion, peer_.port())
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
         " TCP port " + std::to_string(peer_.port()) +
         (attempt_ > 1 ? ", attempt " + std::to_string(attempt_) : "");
}

}  // namespace dapl::scm
