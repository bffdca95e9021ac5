#include "openib/handshake/fabric_connection.h"

#include <utility>

#include "dapl/base/log.h"
#include "openib/verbs/address_handle.h"
#include "openib/verbs/queue_pair.h"

namespace dapl::handshake {

std::string FabricConnection::stage() const {
  return search_ ? "resolving the peer's MAC address" : awaited();
}

void FabricConnection::when_reachable(const Path& path, std::function<void()> next) noexcept {
  const Reach reach = fabric_.reach(path);
  if (reach != Reach::Pending) return proceed(reach, path, next);
  try {
    search_ = std::make_unique<NeighbourSearch>(
        loop_, [this, path] { return fabric_.reach(path); },
        [this, path, next = std::move(next)](Reach outcome) {
          search_.reset();
          proceed(outcome, path, next);
        });
  } catch (const std::bad_alloc& error) {
    fail(Ending::Broken, cause_of(error).data());
  }
}

void FabricConnection::proceed(Reach reach, const Path& path, const std::function<void()>& next) noexcept {
  if (reach != Reach::Ready) {
    const ErrorText cause =
        formatted("GID %s %s our GID %s; check the network, or set DAPL_IB_GID_INDEX to another of these: %s",
                  ip_of(path.destination).text().data(),
                  reach == Reach::NoRoute ? "has no route from" : "does not answer",
                  ip_of(path.source.bytes).text().data(), fabric_.gids().list().data());
    return fail(Ending::Unreachable, fabric_.port().fault_or(cause.data()).data());
  }
  try {
    next();
  } catch (const std::exception& error) {
    fail(Ending::Broken, cause_of(error).data());
  }
}

void FabricConnection::make_ready(const Terms& terms) noexcept {
  terms_ = terms;
  if (terms.datagram != local_->datagram) {
    return fail(Ending::NonPeerRejected,
                "only one of the two endpoints is a datagram one; use one service type");
  }
  when_reachable(terms.path, [this] {
    if (terms_.datagram) {
      ibv_pd* domain = verbs::QueuePair::of(local_->queue_pair).domain();
      datagram_peer_ = {
          std::make_unique<verbs::AddressHandle>(domain, fabric_.datagram_address_vector(terms_.path)),
          terms_.peer_qpn};
    } else {
      fabric_.connect(*local_, terms_);
    }
    ready();
  });
}

void FabricConnection::report_end(Ending ending, const char* cause, PrivateData data) noexcept {
  search_.reset();
  if (local_) local_->events.ended(ending, cause, data);
}

void FabricConnection::report_reject(const Message& reject) noexcept {
  if (reject.op == Op::ConsumerReject) {
    report_end(Ending::PeerRejected, "the remote consumer rejected the request", reject.data.view());
  } else {
    report_end(Ending::NonPeerRejected,
               "the remote provider refused; check that its EVD has room, and look in its log");
  }
}

void log_bad_message(ParseResult result, const Message& message, const char* sender, bool& warned) noexcept {
  const Log topic = std::exchange(warned, true) ? Log::Connection : Log::Warning;
  if (result == ParseResult::TooOld) {
    log(topic,
        "ignoring %s, which speaks version %u of the handshake; this is version %u and needs %u or later",
        sender, message.version, kVersion, kOldestVersion);
  } else {
    log(topic, "ignoring %s, which sent %s", sender, describe(result));
  }
}

}  // namespace dapl::handshake
