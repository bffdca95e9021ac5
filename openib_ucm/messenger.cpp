#include "openib_ucm/messenger.h"

#include "dapl/base/log.h"
#include "openib/handshake/handshake.h"

namespace dapl::ucm {
namespace {

using handshake::Message;
using handshake::Path;

constexpr size_t kMostRoutes = 4096;
// An address handle holds a MAC address, which a failover changes.
constexpr std::chrono::seconds kRouteLifetime{30};

}  // namespace

Messenger::Messenger(Loop& loop, const handshake::Fabric& fabric, Deliver deliver)
    : fabric_(fabric),
      deliver_(std::move(deliver)),
      mailbox_(
          loop, fabric, [this](handshake::Bytes datagram) { receive(datagram); },
          [this] { forget_routes(); }) {}

std::optional<Path> Messenger::path_to(const Station& station) const {
  const handshake::LocalGid* source = fabric_.gids().match(station.gid);
  if (source == nullptr) return std::nullopt;
  return Path{source, station.gid.bytes, station.lid};
}

void Messenger::send(const Station& to, Message& message) noexcept {
  try {
    const Known* way = way_to(to);
    if (way == nullptr) return;
    message.source_qpn = qpn();
    message.destination_qpn = to.qpn;
    message.sender.lid = fabric_.port().attributes().lid;
    message.sender.gid = fabric_.gids().first().gid.bytes;
    if (to.on_roce()) message.offer = way->path.source->gid;
    mailbox_.send(way->route, message);
  } catch (const std::exception& error) {
    log(std::exchange(warned_, true) ? Log::Connection : Log::Warning, "a handshake message was lost: %s",
        error.what());
  }
}

// Moves what it finds to the front.
Messenger::Known* Messenger::find(const Station& port) {
  if (known_.empty() || known_.front().port != port) {
    const auto found = by_port_.find(port);
    if (found == by_port_.end()) return nullptr;
    known_.splice(known_.begin(), known_, found->second);
  }
  return &known_.front();
}

const Messenger::Known* Messenger::way_to(const Station& station) {
  const Station port{station.gid, station.lid};
  const Clock::time_point now = Clock::now();
  Known* known = find(port);
  if (known != nullptr && now - known->made < kRouteLifetime) return known;

  const std::optional<Path> path = path_to(port);
  if (!path) return nullptr;
  const handshake::Reach reach = fabric_.reach(*path);
  if (reach != handshake::Reach::Ready) return reach == handshake::Reach::Pending ? known : nullptr;
  const Known fresh{port, *path,
                    std::make_shared<verbs::AddressHandle>(mailbox_.domain(), fabric_.datagram_route(*path)),
                    now};
  if (known != nullptr) return &(*known = fresh);

  // In this order, running out of memory changes nothing.
  std::list<Known> node{fresh};
  by_port_.emplace(port, node.begin());
  known_.splice(known_.begin(), node);
  if (known_.size() > kMostRoutes) {
    by_port_.erase(known_.back().port);
    known_.pop_back();
  }
  return &known_.front();
}

void Messenger::forget_routes() noexcept {
  by_port_.clear();
  known_.clear();
}

// As in OFA dapl, the sender is who the message says, not where the datagram came from.
void Messenger::receive(handshake::Bytes datagram) noexcept {
  Message message;
  const handshake::Verdict verdict = handshake::decode_datagram(datagram, message);
  if (verdict != handshake::Verdict::Complete) {
    return handshake::log_bad_message(verdict, message, "a datagram's sender", warned_);
  }
  Station from{.qpn = message.source_qpn};
  if (fabric_.port().is_ethernet()) {
    from.gid = message.offer.value_or(handshake::Gid{});
  } else {
    from.lid = message.sender.lid;
  }
  if (from.is_valid() && path_to(from)) deliver_(from, message);
}

}  // namespace dapl::ucm
