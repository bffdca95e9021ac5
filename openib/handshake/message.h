// The message of socket CM and UD CM, byte for byte that of OFA dapl 2.1.10. docs/providers.md has the
// layout.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "openib/handshake/gid.h"

namespace dapl::handshake {

inline constexpr uint16_t kVersion = 9;
inline constexpr uint16_t kOldestVersion = 6;
inline constexpr size_t kHeaderSize = 148;
inline constexpr size_t kPaddedHeaderSize = 150;  // on a socket, in versions 6 and 7
inline constexpr size_t kMaxData = 68;
inline constexpr size_t kMaxDatagramSize = kHeaderSize + kMaxData;
inline constexpr size_t kMaxStreamSize = kPaddedHeaderSize + kMaxData;

using Bytes = std::span<const std::byte>;

enum class Op : uint16_t {
  Request = 1,
  Reply = 2,
  ConsumerReject = 3,
  ProviderReject = 4,
  ReadyToUse = 5,
  DisconnectRequest = 6,
  DisconnectReply = 7,
};

// As ibv_qp_type.
enum class Service : uint8_t { None = 0, Connected = 2, Datagram = 4 };

// Names a queue pair. It overlays a sockaddr_in6, and is also UD CM's adapter address.
struct EndpointBlock {
  static constexpr size_t kSize = 28;

  uint16_t family = 0;
  uint16_t lid = 0;
  uint32_t qpn = 0;
  GidBytes gid{};
  Service service = Service::None;

  bool operator==(const EndpointBlock&) const = default;

  static EndpointBlock read(const std::byte* from);
  void write(std::byte* zeroed) const;
};

class MessageData {
 public:
  // Keeps the first kMaxData bytes.
  void assign(Bytes data);
  Bytes view() const { return {bytes_.data(), size_}; }

 private:
  std::array<std::byte, kMaxData> bytes_{};
  uint8_t size_ = 0;
};

struct Message {
  uint16_t version = kVersion;
  Op op = Op::Request;
  EndpointBlock sender;
  // Our additions. A request proposes the GID that its sender would rather use, and may name IPv4 ones of the
  // same type that would do too. A reply gives the acceptor's GID, and the alternative that it took, if any.
  std::optional<Gid> proposed_gid;
  Alternatives alternatives;
  std::optional<uint8_t> reads_in;  // version 6 does not say
  uint8_t mtu = 0;                  // as ibv_mtu; 0 if the sender does not say
  MessageData data;                 // sent only with a request, a reply or a consumer's reject

  // Socket CM only. Written for the peer's sake and never read: the socket knows better.
  std::optional<sockaddr_in> socket_address;

  // UD CM only. Ports have 24 bits, of which the low 16 count.
  bool refused_by_listener = false;  // our addition: this provider reject is not for want of a listener
  uint8_t repeats = 0;
  uint32_t source_port = 0;
  uint32_t destination_port = 0;
  uint32_t source_qpn = 0;
  uint32_t destination_qpn = 0;
  uint32_t sender_id = 0;
  uint32_t receiver_id = 0;
  EndpointBlock receiver;

  bool datagram() const { return sender.service == Service::Datagram; }
};

enum class ParseResult { Complete, Incomplete, TooOld, UnknownOp, TooMuchData, SurplusBytes };

// Completes "the peer sent ...".
const char* describe(ParseResult result);

// Both return the size written.
size_t encode_datagram(const Message& message, std::span<std::byte, kMaxDatagramSize> into);
size_t encode_stream(const Message& message, std::span<std::byte, kMaxStreamSize> into);

// Both take any bytes at all. `message` is whole if the result is Complete, and has its version if TooOld.
ParseResult decode_datagram(Bytes bytes, Message& message);
// `bytes` are all that a socket has delivered so far.
ParseResult decode_stream(Bytes bytes, Message& message);

}  // namespace dapl::handshake
