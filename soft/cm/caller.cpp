#include "soft/cm/caller.h"

#include <cerrno>

#include "dapl/base/log.h"
#include "dapl/net/socket.h"

namespace dapl::soft {
namespace {

constexpr const char* kRequesterGone = "the peer gave up before the accept";

}  // namespace

Caller::Caller(Adapter& adapter, CallerOwner& owner, Descriptor socket, bool local, uint16_t port)
    : Handshake(adapter), owner_(owner), deadline_(adapter.loop, [this] {
        abandon(Ending::Unreachable, "the peer fell silent during the handshake");
      }) {
  socket_ = std::move(socket);
  local_ = local;
  local_port_ = port;
  peer_ = adapter.address;
  if (!local) {
    socklen_t size = sizeof peer_;
    getpeername(socket_.get(), &peer_.any, &size);
    fail_when_silent(socket_, adapter.silence_limit);
  }
  watch_.start(socket_.get());
  deadline_.start(adapter.silence_limit);
}

void Caller::greeted(const Greeting& greeting) {
  deadline_.stop();
  if (state_ == State::Arriving && greeting.kind == Greeting::Kind::Request) return take_request(greeting);
  if (state_ == State::Accepted && greeting.kind == Greeting::Kind::Ready) return establish({});
  abandon(Ending::NonPeerRejected, "the peer broke the order of the handshake");
}

void Caller::take_request(const Greeting& request) {
  if (local_) {
    peer_ = Address::from(request.address.any);
    const std::vector<Descriptor> files = take_files(2);
    prepare_rings(RingChannel::Role::Passive, Mapping::shared(files[1], sizeof(SharedConnection)), files[0],
                  request.copy);
  }
  state_ = State::Requested;
  // The core may destroy this object during the call.
  const Greeting kept = request;
  owner_.requested(*this, peer_.with_port(0), kept.private_data());
}

void Caller::accept(const LocalEnd& local, PrivateData data) {
  adopt(local);
  if (state_ == State::Gone) return events_->ended(Ending::NonPeerRejected, kRequesterGone);
  const Greeting greeting = introduction(Greeting::Kind::Accept, data);
  const int error = local_ ? send_greeting(socket_, greeting, {adapter_.progress.bells().file().get()})
                           : send_greeting(socket_, greeting);
  if (error == ETOOMANYREFS || error == ENOMEM)
    throw system_error("passing shared memory to the peer", ENOMEM);
  state_ = State::Accepted;
  if (error != 0) return abandon(Ending::NonPeerRejected, kRequesterGone);
  deadline_.start(adapter_.silence_limit);
}

void Caller::reject(PrivateData data) noexcept {
  if (state_ == State::Requested) send_greeting(socket_, Greeting::of(Greeting::Kind::Reject, data));
}

void Caller::abandon(Ending ending, const char* cause) noexcept {
  deadline_.stop();
  hang_up();
  const State state = std::exchange(state_, State::Gone);
  if (state == State::Accepted) events_->ended(ending, cause);
  if (state != State::Arriving) return;
  log(ending == Ending::Broken ? Log::Error : Log::Connection, "dropped a caller from %s: %s",
      peer_.text().data(), cause);
  owner_.drop(*this);
}

void Caller::met_other_version(const char* cause) noexcept {
  send_greeting(socket_, Greeting::of(Greeting::Kind::Refuse));
  abandon(Ending::Broken, cause);
}

}  // namespace dapl::soft
