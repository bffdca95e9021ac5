#include "soft/cm/connection.h"

#include <cerrno>

#include "dapl/base/log.h"
#include "dapl/net/network_fault.h"

namespace dapl::soft {

SoftConnection::SoftConnection(ManagerState& manager)
    : manager_(manager),
      adapter_(manager.adapter),
      watch_(adapter_.loop, [this] { guarded(&SoftConnection::proceed); }),
      retry_(adapter_.loop, [this] { guarded(&SoftConnection::try_again); }) {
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
    case CmMessageReader::Result::Incomplete: return;
    case CmMessageReader::Result::Complete: return received(reader_.message());
    case CmMessageReader::Result::Closed: return closed_by_peer();
    case CmMessageReader::Result::Failed:
      return abandon(
          Ending::Unreachable,
          connection_fault(reader_.error(), adapter_.entry.address, adapter_.silence_limit).data());
    case CmMessageReader::Result::Foreign:
      return abandon(
          Ending::NonPeerRejected,
          "the peer is not the software provider; use the same provider and qualifier on both sides");
    case CmMessageReader::Result::OtherVersion:
      return met_other_version(
          formatted("the peer speaks version %u of the software provider's protocol and this library "
                    "version %u; install the same release on both sides",
                    reader_.message().version, CmMessage::kVersion)
              .data());
  }
}

void SoftConnection::adopt(const LocalEnd& local) {
  queue_pair_ = &static_cast<SoftQueuePair&>(local.queue_pair);
  events_ = &local.events;
}

CmMessage SoftConnection::introduction(CmMessage::Kind kind, PrivateData data) const {
  CmMessage message = CmMessage::of(kind, data);
  message.address = adapter_.entry.address;
  message.process = this_process();
  return message;
}

std::vector<Descriptor> SoftConnection::take_files(size_t count) {
  std::vector<Descriptor> files = reader_.take_files();
  // The kernel drops the descriptors that this process has no room for.
  if (files.size() != count) throw system_error("taking the peer's shared memory", EMFILE);
  return files;
}

SoftConnection::Sent SoftConnection::send_with_rings(CmMessage message, std::initializer_list<int> files) {
  message.rings = 1;
  const int error = send_message(socket_, message, files);
  if (error == ETOOMANYREFS && manager_.descriptor_backlog.add(backlog_entry_)) return Sent::Later;
  if (error == EPIPE || error == ECONNRESET) return Sent::PeerHasGone;
  if (error != 0) throw system_error("sendmsg", error);
  manager_.descriptor_backlog.note_success();
  return Sent::Yes;
}

void SoftConnection::give_up_rings(const std::exception& error) noexcept {
  rings_.reset();
  warn_of_tcp(cause_of(error).data());
}

void SoftConnection::warn_of_tcp(const char* cause) const noexcept {
  log(Log::Warning, "a connection within this host goes without shared memory, and is slower: %s", cause);
}

// The core hears first, so that nothing completes on an endpoint that is still connecting.
void SoftConnection::establish(PrivateData data) {
  watch_.stop();
  const bool has_rings = rings_.has_value();
  SoftQueuePair::Channel channel = queue_pair_->make_channel(std::move(rings_), std::move(socket_));
  const Diagnosis path = note_path(has_rings);
  events_->established(data);
  queue_pair_->connect(std::move(channel), path, *events_);
}

Diagnosis SoftConnection::note_path(bool has_rings) const {
  Diagnosis path{.path = has_rings ? "shared memory" : local_ ? "TCP framing on a Unix socket" : "TCP"};
  if (has_rings) {
    ++adapter_.counters[DCNT_IA_PATH_RINGS];
    log(Log::Connection, "path to %s: %s", peer_.text().data(), path.path);
    return path;
  }
  if (adapter_.entry.tcp_only) {
    path.no_better_path = "the entry in dat.conf says tcp";
  } else if (!local_ && !peer_.same_host(adapter_.entry.address)) {
    path.no_better_path = "the peer has another host's address";
  } else if (local_ || !adapter_.pollers) {
    path.no_better_path = "shared memory could not be set up; the log of one end says why";
    if (!local_) warn_of_tcp(adapter_.no_pollers.data());
  } else {
    path.no_better_path = "the peer's entry says tcp, or it is another user's, or has no shared memory";
  }
  ++adapter_.counters[DCNT_IA_PATH_TCP];
  log(Log::Connection, "path to %s: %s (%s)", peer_.text().data(), path.path, path.no_better_path);
  return path;
}

void SoftConnection::close_socket() noexcept {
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
