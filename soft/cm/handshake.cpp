#include "soft/cm/handshake.h"

#include "dapl/base/log.h"
#include "soft/cm/local_socket.h"
#include "soft/tcp/tcp_channel.h"

namespace dapl::soft {

Handshake::Handshake(Adapter& adapter)
    : adapter_(adapter), watch_(adapter.loop, [this] { guarded([this] { proceed(); }); }) {}

Handshake::~Handshake() {
  if (established_) queue_pair_->halt();
}

void Handshake::proceed() {
  switch (reader_.read(socket_)) {
    case GreetingReader::Result::Incomplete: return;
    case GreetingReader::Result::Complete: return greeted(reader_.greeting());
    case GreetingReader::Result::Closed:
      return abandon(Ending::NonPeerRejected, "the peer closed the connection during the handshake");
    case GreetingReader::Result::Foreign:
      return abandon(
          Ending::NonPeerRejected,
          "the peer is not the software provider; use the same provider and qualifier on both sides");
    case GreetingReader::Result::OtherVersion:
      const Error mismatch(DAT_SUCCESS,
                           "the peer speaks version %u of the software provider's protocol and this library "
                           "version %u; install the same release on both sides",
                           reader_.greeting().version, Greeting::kVersion);
      return met_other_version(mismatch.what());
  }
}

void Handshake::adopt(const LocalEnd& local) {
  queue_pair_ = &static_cast<SoftQueuePair&>(local.queue_pair);
  events_ = &local.events;
}

Greeting Handshake::introduction(Greeting::Kind kind, PrivateData data) const {
  Greeting greeting = Greeting::of(kind, data);
  greeting.address = adapter_.address;
  if (local_) greeting.copy = adapter_.copy_offer(queue_pair_->zone());
  return greeting;
}

std::vector<Descriptor> Handshake::take_files(size_t count) {
  std::vector<Descriptor> files = reader_.take_files();
  if (files.size() != count) {
    throw Error(failure(DAT_INSUFFICIENT_RESOURCES), "the peer sent no shared memory");
  }
  return files;
}

void Handshake::prepare_rings(RingChannel::Role role, Mapping memory, const Descriptor& peer_bells,
                              const CopyOffer& offer) {
  rings_ = std::make_unique<RingChannel>(adapter_.loop, adapter_.progress, socket_, role, std::move(memory),
                                         adapter_.progress.bells().map_peer(peer_bells));
  if (adapter_.pid_namespace == 0 || offer.pid_namespace == 0) {
    copy_refusal_ = "one side has DAPL_SOFT_CROSS_COPY=0, or no /proc of its own";
  } else if (offer.pid_namespace != adapter_.pid_namespace) {
    copy_refusal_ = "the peer is in another PID namespace";
  } else if (rings_->try_cross_copy(adapter_.gates, trusted_peer(socket_).value_or(0), offer) != 0) {
    copy_refusal_ = "the system refuses process_vm_writev";
  }
}

void Handshake::establish(PrivateData data) {
  watch_.stop();
  std::unique_ptr<Channel> channel = std::move(rings_);
  if (!local_) channel = std::make_unique<TcpChannel>(adapter_.progress.sockets(), std::move(socket_));
  queue_pair_->connect(std::move(channel), *events_);
  established_ = true;
  note_path();
  events_->established(data);
}

void Handshake::note_path() const {
  const auto peer = peer_.text();
  if (!local_) {
    ++adapter_.counters[DCNT_IA_PATH_TCP];
    log(Log::Connection, "path to %s: TCP", peer.data());
  } else if (copy_refusal_ != nullptr) {
    ++adapter_.counters[DCNT_IA_PATH_RINGS];
    log(Log::Connection, "path to %s: shared memory, rings only (%s)", peer.data(), copy_refusal_);
  } else {
    ++adapter_.counters[DCNT_IA_PATH_CROSS_COPY];
    log(Log::Connection, "path to %s: shared memory with cross-process copy", peer.data());
  }
}

void Handshake::hang_up() noexcept {
  watch_.stop();
  rings_.reset();
  socket_.reset();
}

}  // namespace dapl::soft
