#include "openib_scm/outgoing.h"

#include <cerrno>

namespace dapl::scm {
namespace {

using handshake::Op;

// Programs publish their address before they listen, and a busy listener drops connections. The pauses
// are 2, 8, 32 and 128 ms.
constexpr uint8_t kAttempts = 5;
constexpr std::chrono::microseconds pause_after(uint8_t attempts) {
  return std::chrono::microseconds(500 << 2 * attempts);
}

}  // namespace

Outgoing::Outgoing(const Site& site, const Address& peer, const LocalEnd& local, PrivateData data)
    : Connection(site) {
  peer_ = peer;
  local_.emplace(local);
  data_.assign(data);
  dial();
}

void Outgoing::dial() {
  ++attempts_;
  state_ = State::Dialling;
  link_.attach(tcp_socket(AF_INET));
  site_.keep_alive(link_.socket());
  if (const int error = start_connect(link_.socket(), peer_)) return redial(error);
  local_address_ = link_.local_address();
  // This can fail, and must not once the request is out.
  link_.watch(Watch::Interest::Read);
  send_request();
}

// Sending also tells how the connect went, and to this host it has usually gone through already.
void Outgoing::send_request() {
  handshake::Message request = fabric_.request(*local_, data_.view());
  request.socket_address = local_address_;
  const int error = link_.send(request);
  if (error == EAGAIN) return link_.watch(Watch::Interest::Write);
  if (error != 0) return redial(error);
  state_ = State::Requested;
  link_.watch(Watch::Interest::Read);
}

void Outgoing::redial(int error) noexcept {
  const bool host_answered = error == 0 || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
  // Once the request is out, a timeout means a lost host, and the consumer there may have seen it.
  const bool may_help = host_answered || (error == ETIMEDOUT && state_ == State::Dialling);
  if (may_help && attempts_ < kAttempts) {
    ++site_.counters[DCNT_IA_CM_ERR_REQ_RETRY];
    state_ = State::Pausing;
    link_.close();
    return timer_.start(pause_after(attempts_));
  }
  const Error cause(DAT_SUCCESS, "TCP port %u: %s, attempt %u; %s", peer_.port(),
                    error != 0 ? error_text(error) : "closed without a reply", attempts_,
                    host_answered ? "check that the peer listens on that qualifier with socket CM"
                                  : "check the address, firewalls, and DAPL_SCM_NETDEV on the peer");
  fail(host_answered ? Ending::NonPeerRejected : Ending::Unreachable, cause.what());
}

void Outgoing::read_reply() {
  handshake::Message reply;
  switch (link_.receive(reply)) {
    case Link::Input::Waiting:
      // The remote consumer may take as long as it likes, but a message may not.
      if (link_.interrupted() && !timer_.running()) timer_.start(site_.handshake_time);
      return;
    case Link::Input::Closed:
      if (!link_.interrupted()) return redial(link_.error());
      return fail(Ending::NonPeerRejected, "the peer closed the socket in the middle of its reply");
    case Link::Input::Invalid: {
      const Error cause(DAT_SUCCESS,
                        "the peer sent %s (version %u, ours is %u); check what listens on TCP port %u",
                        describe(link_.verdict()), reply.version, handshake::kVersion, peer_.port());
      return fail(Ending::NonPeerRejected, cause.what());
    }
    case Link::Input::Complete: break;
  }
  if (reply.op != Op::Reply) {
    close();
    return report_reject(reply);
  }
  timer_.stop();
  state_ = State::Confirming;
  peer_version_ = reply.version;
  data_ = reply.data;
  make_ready(fabric_.agree(reply));
}

void Outgoing::ready() noexcept {
  const int error = link_.send(uint32_t{peer_version_} << 16 | static_cast<uint16_t>(Op::ReadyToUse));
  // If the peer has gone already, the socket says so next.
  if (error != 0 && error != EPIPE && error != ECONNRESET)
    return fail(Ending::Broken, system_error("send", error).what());
  ++site_.counters[DCNT_IA_CM_RTU_TX];
  establish(data_.view());
}

void Outgoing::on_socket() noexcept {
  try {
    if (state_ == State::Dialling) return send_request();
    if (state_ == State::Requested) return read_reply();
    uint32_t word = 0;
    if (link_.receive(word) != Link::Input::Waiting)
      fail(Ending::NonPeerRejected, "the peer withdrew its accept");
  } catch (const std::exception& error) {
    fail(Ending::Broken, error.what());
  }
}

void Outgoing::on_timer() noexcept {
  if (state_ != State::Pausing)
    return fail(Ending::NonPeerRejected, "the peer stopped in the middle of its reply");
  try {
    dial();
  } catch (const std::exception& error) {
    fail(Ending::Broken, error.what());
  }
}

std::string Outgoing::awaited() const {
  return std::string(state_ == State::Requested ? "waiting for the reply from" : "connecting to") +
         " TCP port " + std::to_string(peer_.port()) + ", attempt " + std::to_string(attempts_);
}

}  // namespace dapl::scm
