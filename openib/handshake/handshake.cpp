#include "openib/handshake/handshake.h"

#include <utility>

#include "dapl/base/log.h"
#include "openib/verbs/address_handle.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::handshake {

std::string Handshake::stage() const { return search_ ? "resolving the peer's MAC address" : awaited(); }

void Handshake::when_reachable(const Path& path, std::function<void()> next) noexcept {
  const Reach reach = fabric_.reach(path);
  if (reach != Reach::Pending) return proceed(reach, path, next);
  try {
    search_ = std::make_unique<NeighbourSearch>(
        loop_, [this, path] { return fabric_.reach(path); },
        [this, path, next = std::move(next)](Reach outcome) {
          search_.reset();
          proceed(outcome, path, next);
        });
  } catch (const std::bad_alloc&) {
    fail(Ending::Broken, "out of memory");
  }
}

void Handshake::proceed(Reach reach, const Path& path, const std::function<void()>& next) noexcept {
  if (reach != Reach::Ready) {
    const Error cause(DAT_SUCCESS, "GID %s %s GID index %u; check the network, or set DAPL_IB_GID_INDEX",
                      ip_of(path.destination).text().data(),
                      reach == Reach::NoRoute ? "has no route from" : "does not answer", path.source->index);
    return fail(Ending::Unreachable, cause.what());
  }
  try {
    next();
  } catch (const std::exception& error) {
    fail(Ending::Broken, error.what());
  }
}

void Handshake::make_ready(const Terms& terms) noexcept {
  terms_ = terms;
  if (terms.datagram != local_->datagram) {
    return fail(Ending::NonPeerRejected,
                "only one of the two endpoints is a datagram one; use one service type");
  }
  when_reachable(terms.path, [this] {
    if (terms_.datagram) {
      ibv_pd* domain = verbs::QueuePair::of(local_->queue_pair).domain();
      datagram_peer_ = {std::make_unique<verbs::AddressHandle>(domain, fabric_.datagram_route(terms_.path)),
                        terms_.peer_qpn};
    } else {
      fabric_.connect(*local_, terms_);
    }
    ready();
  });
}

void Handshake::report_end(Ending ending, const char* cause, PrivateData data) noexcept {
  search_.reset();
  if (local_) local_->events.ended(ending, cause, data);
}

void Handshake::report_reject(const Message& reject) noexcept {
  if (reject.op == Op::ConsumerReject) {
    report_end(Ending::PeerRejected, "the remote consumer rejected the request", reject.data.view());
  } else {
    report_end(Ending::NonPeerRejected,
               "the remote provider refused; check that the peer listens on that qualifier and has room for "
               "requests");
  }
}

void log_bad_message(Verdict verdict, const Message& message, const char* sender, bool& warned) noexcept {
  const Log topic = std::exchange(warned, true) ? Log::Connection : Log::Warning;
  if (verdict == Verdict::TooOld) {
    log(topic,
        "ignoring %s, which speaks version %u of the handshake; this is version %u and needs %u or later",
        sender, message.version, kVersion, kOldestVersion);
  } else {
    log(topic, "ignoring %s, which sent %s", sender, describe(verdict));
  }
}

}  // namespace dapl::handshake
