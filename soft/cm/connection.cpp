#include "soft/cm/connection.h"

#include "dapl/base/log.h"
#include "soft/cm/local_socket.h"

namespace dapl::soft {

SoftConnection::SoftConnection(AdapterState& adapter)
    : adapter_(adapter),
      watch_(adapter.loop, [this] { guarded(&SoftConnection::proceed); }),
      retry_(adapter.loop, [this] { guarded(&SoftConnection::try_again); }) {
  backlog_entry_.try_again = [this] { guarded(&SoftConnection::try_again); };
}

void SoftConnection::guarded(void (SoftConnection::*step)()) noexcept {
  try {
    (this->*step)();
  } catch (const std::exception& error) {
    abandon(Ending::Broken, cause_of(error).data());
  }
}

void SoftConnection::closed_by_peer() {
  abandon(Ending::NonPeerRejected, "the peer closed the connection during the handshake");
}

void SoftConnection::proceed() {
  switch (reader_.read(socket_)) {
    case GreetingReader::Result::Incomplete: return;
    case GreetingReader::Result::Complete: return greeted(reader_.greeting());
    case GreetingReader::Result::Closed: return closed_by_peer();
    case GreetingReader::Result::Foreign:
      return abandon(
          Ending::NonPeerRejected,
          "the peer is not the software provider; use the same provider and qualifier on both sides");
    case GreetingReader::Result::OtherVersion:
      return met_other_version(
          formatted("the peer speaks version %u of the software provider's protocol and this library "
                    "version %u; install the same release on both sides",
                    reader_.greeting().version, Greeting::kVersion)
              .data());
  }
}

void SoftConnection::adopt(const LocalEnd& local) {
  queue_pair_ = &static_cast<SoftQueuePair&>(local.queue_pair);
  events_ = &local.events;
}

Greeting SoftConnection::introduction(Greeting::Kind kind, PrivateData data) const {
  Greeting greeting = Greeting::of(kind, data);
  greeting.address = adapter_.address;
  if (local_) greeting.invitation = adapter_.read_invitation(queue_pair_->zone());
  return greeting;
}

void SoftConnection::note_introduction(const Greeting& greeting) {
  peer_revision_ = greeting.revision;
  invitation_ = greeting.invitation;
}

std::vector<Descriptor> SoftConnection::take_files(size_t count) {
  std::vector<Descriptor> files = reader_.take_files();
  if (files.size() != count) {
    throw Error(failure(DAT_INSUFFICIENT_RESOURCES), "the peer sent no shared memory");
  }
  return files;
}

void SoftConnection::prepare_rings(RingChannel::Role role, Mapping memory, const Descriptor& peer_pollers) {
  rings_ = std::make_unique<RingChannel>(adapter_.loop, queue_pair_->lane(), role, std::move(memory),
                                         adapter_.pollers.map_peer(peer_pollers));
  peer_process_ = trusted_peer(socket_).value_or(0);
  if (!adapter_.cross_copy || invitation_.key_table == 0) {
    copy_refusal_ = "one side has DAPL_SOFT_CROSS_COPY=0";
  } else if (static_cast<uint32_t>(peer_process_) != invitation_.process) {
    copy_refusal_ = "the peer is in another PID namespace";
  } else if (!rings_->try_reading(peer_process_, invitation_)) {
    copy_refusal_ = "the system refuses process_vm_readv";
  }
}

// The core hears first, so that nothing completes on an endpoint that is still connecting.
void SoftConnection::establish(PrivateData data) {
  watch_.stop();
  std::unique_ptr<TcpChannel> tcp;
  if (local_) {
    rings_->take_socket(std::move(socket_));
  } else {
    tcp = std::make_unique<TcpChannel>(queue_pair_->lane(), std::move(socket_), peer_revision_ == 0,
                                       adapter_.silence_limit);
  }
  const Diagnosis path = note_path();
  events_->established(data);
  queue_pair_->connect(std::move(rings_), std::move(tcp), path, *events_);
}

Diagnosis SoftConnection::note_path() const {
  Diagnosis path{.path = "shared memory with cross-process copy", .peer_process = peer_process_};
  if (!local_) {
    path.path = "TCP";
    path.no_better_path = adapter_.tcp_only                    ? "the entry in dat.conf says tcp"
                          : !peer_.same_host(adapter_.address) ? "the peer has another host's address"
                          : peer_revision_ == 0                ? "the peer is of release 0.1"
                                                : "the peer's entry says tcp, or it is another user's";
  } else if (copy_refusal_ != nullptr) {
    path.path = "shared memory, rings only";
    path.no_better_path = copy_refusal_;
  }
  ++adapter_.counters[!local_                    ? DCNT_IA_PATH_TCP
                      : copy_refusal_ != nullptr ? DCNT_IA_PATH_RINGS
                                                 : DCNT_IA_PATH_CROSS_COPY];
  log(Log::Connection, *path.no_better_path != '\0' ? "path to %s: %s (%s)" : "path to %s: %s",
      peer_.text().data(), path.path, path.no_better_path);
  return path;
}

void SoftConnection::hang_up() noexcept {
  watch_.stop();
  retry_.stop();
  backlog_entry_.unlink();
  rings_.reset();
  socket_.reset();
  reader_ = {};
}

void SoftConnection::trace(const char* state) const noexcept {
  if (log_enabled(Log::State))
    log(Log::State, "handshake with %s port %u: %s", peer_.text().data(), peer_.port(), state);
}

}  // namespace dapl::soft
