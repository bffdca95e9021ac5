#include "soft/cm/passive_connection.h"

#include <cerrno>

#include "dapl/net/socket.h"

namespace dapl::soft {
namespace {

constexpr const char* kRequesterGone = "the peer gave up before the accept";

}  // namespace

PassiveConnection::PassiveConnection(AdapterState& adapter, RequestEvents& listener, Descriptor socket,
                                     bool local, uint16_t port)
    : SoftConnection(adapter), listener_(listener) {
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
}

void PassiveConnection::greeted(const Greeting& greeting) {
  if (state_ == State::Arriving && greeting.kind == Greeting::Kind::Request) {
    if (local_) peer_ = Address::from(greeting.address.any);
    note_introduction(greeting);
    state_ = State::Requested;
    trace("request received");
    // The core may destroy this object during the call.
    const Greeting kept = greeting;
    return listener_.arrived(*this, kept.private_data());
  }
  if (state_ != State::Accepted || greeting.kind != Greeting::Kind::Ready)
    return abandon(Ending::NonPeerRejected, "the peer broke the order of the handshake");
  if (memory_) prepare_rings(RingChannel::Role::Passive, std::move(*memory_), take_files(1)[0]);
  establish({});
}

void PassiveConnection::accept(const LocalEnd& local, PrivateData data) {
  adopt(local);
  if (state_ == State::Gone) return events_->ended(Ending::NonPeerRejected, kRequesterGone);
  data_.assign(data.begin(), data.end());
  send_accept();
}

void PassiveConnection::send_accept() {
  const Greeting greeting = introduction(Greeting::Kind::Accept, data_);
  int error = 0;
  if (local_) {
    const Descriptor file = sealed_memory(sizeof(SharedConnection));
    memory_.emplace(Mapping::shared(file, sizeof(SharedConnection)));
    for (Ring& ring : memory_->as<SharedConnection>()->rings) ring.prepare();
    error = send_greeting(socket_, greeting, {adapter_.pollers.file().get(), file.get()});
  } else {
    error = send_greeting(socket_, greeting);
  }
  if (error != 0) memory_.reset();
  if (error == ENOMEM) throw system_error("sendmsg", error);
  state_ = error == ETOOMANYREFS ? State::Accepting : State::Accepted;
  if (state_ == State::Accepting) return wait_to_pass_descriptors();
  if (error != 0) return abandon(Ending::NonPeerRejected, kRequesterGone);
  trace("accept sent");
}

void PassiveConnection::reject(PrivateData data) noexcept {
  if (state_ == State::Requested) send_greeting(socket_, Greeting::of(Greeting::Kind::Reject, data));
}

void PassiveConnection::abandon(Ending ending, const char* cause) noexcept {
  trace("abandoned");
  hang_up();
  const State state = std::exchange(state_, State::Gone);
  if (state == State::Accepting || state == State::Accepted) events_->ended(ending, cause);
  if (state == State::Arriving) listener_.turned_away(*this, cause, ending == Ending::Broken);
}

void PassiveConnection::met_other_version(const char* cause) noexcept {
  send_greeting(socket_, Greeting::of(Greeting::Kind::Refuse));
  abandon(Ending::Broken, cause);
}

}  // namespace dapl::soft
