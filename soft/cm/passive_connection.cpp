#include "soft/cm/passive_connection.h"

#include <cerrno>

#include "dapl/base/log.h"
#include "dapl/net/socket.h"
#include "soft/cm/peer_user.h"

namespace dapl::soft {
namespace {

constexpr const char* kRequesterGone = "the peer gave up before the accept";

}  // namespace

PassiveConnection::PassiveConnection(ManagerState& manager, RequestEvents& listener, Descriptor socket,
                                     bool local, uint16_t port)
    : SoftConnection(manager), listener_(listener) {
  socket_ = std::move(socket);
  local_ = local;
  local_port_ = port;
  peer_ = adapter_.entry.address;
  if (!local) {
    socklen_t size = sizeof peer_;
    getpeername(socket_.get(), &peer_.any, &size);
    fail_when_silent(socket_, adapter_.silence_limit);
  }
  watch_.start(socket_.get());
}

void PassiveConnection::received(const CmMessage& message) {
  if (state_ == State::Arriving && message.kind == CmMessage::Kind::Request) return take_request(message);
  if (state_ != State::Accepted || message.kind != CmMessage::Kind::Ready || (message.rings != 0 && !rings_))
    return abandon(Ending::NonPeerRejected, "the peer broke the order of the handshake");
  if (message.rings == 0) rings_.reset();
  // The peer is using the rings by now. They work without its table, which only saves wake-ups.
  try {
    if (rings_) rings_->peer_pollers = adapter_.pollers->map_peer(take_files(1)[0]);
  } catch (const std::exception& error) {
    log(Log::Warning, "a connection within this host has to wake its peer for each message: %s",
        cause_of(error).data());
  }
  establish({});
}

void PassiveConnection::take_request(const CmMessage& request) {
  if (local_ || manager_.serves_only_own_user()) {
    const std::optional<uid_t> user = local_ ? user_of_unix_peer(socket_) : user_of_tcp_peer(socket_);
    if (!user || !manager_.is_own_user(*user)) {
      send_message(socket_, CmMessage::of(local_ ? CmMessage::Kind::UseTcp : CmMessage::Kind::WrongUser));
      if (local_ || !user) return abandon(Ending::NonPeerRejected, "it is not known to be this user's");
      return abandon(
          Ending::Broken,
          formatted("it is user %u's, and a loopback entry serves only its own user; to serve all, add "
                    "the word anyuser to the entry in dat.conf",
                    *user)
              .data());
    }
  }
  if (local_) peer_ = Address::from(request.address.any);
  peer_process_ = request.process;
  state_ = State::Requested;
  trace("request received");
  // The core may destroy this object during the call.
  const CmMessage kept = request;
  listener_.arrived(*this, kept.private_data());
}

void PassiveConnection::accept(const LocalEnd& local, PrivateData data) {
  adopt(local);
  if (state_ == State::Gone) return events_->ended(Ending::NonPeerRejected, kRequesterGone);
  data_.assign(data.begin(), data.end());
  send_accept();
}

void PassiveConnection::send_accept() {
  const CmMessage message = introduction(CmMessage::Kind::Accept, data_);
  std::optional<Sent> sent;
  try {
    if (local_) sent = offer_rings(message);
  } catch (const std::exception& error) {
    give_up_rings(error);
  }
  if (!sent) {
    const int error = send_message(socket_, message);
    if (error == ENOMEM) throw system_error("sendmsg", error);
    sent = error == 0 ? Sent::Yes : Sent::PeerHasGone;
  }
  state_ = sent == Sent::Later ? State::Accepting : State::Accepted;
  if (sent == Sent::PeerHasGone) return abandon(Ending::NonPeerRejected, kRequesterGone);
  if (sent == Sent::Yes) trace("accept sent");
}

PassiveConnection::Sent PassiveConnection::offer_rings(const CmMessage& accept) {
  const bool reserved = adapter_.reserves_shared_memory;
  const Descriptor file = sealed_memory(sizeof(SharedConnection), reserved);
  Mapping memory = Mapping::shared(file, sizeof(SharedConnection));
  for (Ring& ring : memory.as<SharedConnection>()->rings) ring.prepare();
  const Sent sent = send_with_rings(accept, {adapter_.pollers->file().get(), file.get()});
  if (sent == Sent::Yes)
    rings_.emplace(RingChannel::Memory{RingChannel::Role::Passive, std::move(memory), nullptr, reserved});
  return sent;
}

void PassiveConnection::reject(PrivateData data) noexcept {
  if (state_ == State::Requested) send_message(socket_, CmMessage::of(CmMessage::Kind::Reject, data));
}

void PassiveConnection::abandon(Ending ending, const char* cause) noexcept {
  trace("abandoned");
  close_socket();
  const State state = std::exchange(state_, State::Gone);
  if (state == State::Accepting || state == State::Accepted) events_->ended(ending, cause);
  if (state == State::Arriving) listener_.turned_away(*this, cause, ending == Ending::Broken);
}

void PassiveConnection::met_other_version(const char* cause) noexcept {
  send_message(socket_, CmMessage::of(CmMessage::Kind::Refuse));
  abandon(Ending::Broken, cause);
}

}  // namespace dapl::soft
