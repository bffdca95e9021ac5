#include "openib_ucm/ud_transport.h"

#include "dapl/base/log.h"
#include "openib/handshake/fabric_connection.h"

namespace dapl::ucm {
namespace {

using handshake::Message;
using handshake::Path;

constexpr size_t kMostHandles = 4096;
// An address handle holds a MAC address, which a failover changes.
constexpr std::chrono::seconds kHandleLifetime{30};

}  // namespace

UdTransport::UdTransport(Loop& loop, const handshake::Fabric& fabric, DeviceEvents& events,
                         uint32_t queue_size, Deliver deliver)
    : fabric_(fabric),
      deliver_(std::move(deliver)),
      queue_(
          loop, fabric, events, queue_size, [this](handshake::Bytes datagram) { receive(datagram); },
          [this] { forget_handles(); }) {}

std::optional<Path> UdTransport::path_to(const UdAddress& peer) const {
  const auto known = known_as_.find({peer.gid, peer.lid});
  const handshake::LocalGid* source =
      known != known_as_.end() ? fabric_.gids().find(known->second) : fabric_.gids().match(peer.gid);
  if (source == nullptr) return std::nullopt;
  return Path{source->gid, peer.gid.bytes, peer.lid};
}

void UdTransport::send(const UdAddress& to, Message& message) noexcept {
  try {
    const CachedHandle* cached = handle_for(to);
    if (cached == nullptr) return;
    message.source_qpn = qpn();
    message.destination_qpn = to.qpn;
    message.sender.lid = fabric_.port().attributes().lid;
    message.sender.gid = fabric_.gids().first().gid.bytes;
    if (to.on_roce()) message.proposed_gid = cached->path.source;
    queue_.send(cached->handle, message);
  } catch (const std::exception& error) {
    log(std::exchange(warned_, true) ? Log::Connection : Log::Warning, "a handshake message was lost: %s",
        cause_of(error).data());
  }
}

// Moves what it finds to the front.
UdTransport::CachedHandle* UdTransport::find(const UdAddress& port) {
  if (cache_.empty() || cache_.front().port != port) {
    const auto found = by_port_.find(port);
    if (found == by_port_.end()) return nullptr;
    cache_.splice(cache_.begin(), cache_, found->second);
  }
  return &cache_.front();
}

const UdTransport::CachedHandle* UdTransport::handle_for(const UdAddress& peer) {
  const UdAddress port{peer.gid, peer.lid};
  const Clock::time_point now = Clock::now();
  CachedHandle* cached = find(port);
  if (cached != nullptr && cached->gid_generation != fabric_.generation()) {
    forget_handles();
    cached = nullptr;
  }
  if (cached != nullptr && now - cached->made < kHandleLifetime) return cached;

  const std::optional<Path> path = path_to(port);
  if (!path) return nullptr;
  const handshake::Reach reach = fabric_.reach(*path);
  if (reach != handshake::Reach::Ready) return reach == handshake::Reach::Pending ? cached : nullptr;
  const CachedHandle fresh{
      port, *path,
      std::make_shared<verbs::AddressHandle>(queue_.domain(), fabric_.datagram_address_vector(*path)), now,
      fabric_.generation()};
  if (cached != nullptr) return &(*cached = fresh);

  // In this order, running out of memory changes nothing.
  std::list<CachedHandle> node{fresh};
  by_port_.emplace(port, node.begin());
  cache_.splice(cache_.begin(), node);
  if (cache_.size() > kMostHandles) {
    by_port_.erase(cache_.back().port);
    cache_.pop_back();
  }
  return &cache_.front();
}

void UdTransport::forget_handles() noexcept {
  by_port_.clear();
  cache_.clear();
}

// As in OFA dapl, the sender is who the message says, not where the datagram came from.
void UdTransport::receive(handshake::Bytes datagram) noexcept {
  Message message;
  const handshake::ParseResult result = handshake::decode_datagram(datagram, message);
  if (result != handshake::ParseResult::Complete) {
    return handshake::log_bad_message(result, message, "a datagram's sender", warned_);
  }
  UdAddress from{.qpn = message.source_qpn};
  if (fabric_.port().is_ethernet()) {
    from.gid = message.proposed_gid.value_or(handshake::Gid{});
  } else {
    from.lid = message.sender.lid;
  }
  if (!from.is_valid()) return;
  if (from.on_roce() && message.op == handshake::Op::Request) note_destination(from, message);
  if (path_to(from)) deliver_(from, message);
}

void UdTransport::note_destination(const UdAddress& from, const Message& request) noexcept {
  const handshake::Gid asked{request.receiver.gid, from.gid.type};
  const std::optional<Path> path = path_to(from);
  if ((path && path->source == asked) || !asked.pairs_with(from.gid) || fabric_.gids().find(asked) == nullptr)
    return;
  try {
    if (known_as_.size() == kMostHandles) known_as_.clear();
    known_as_[{from.gid, from.lid}] = asked;
  } catch (const std::bad_alloc&) {
    return;  // the peer will ask again
  }
  forget_handles();
}

}  // namespace dapl::ucm
