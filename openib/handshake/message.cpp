#include "openib/handshake/message.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <cstring>

namespace dapl::handshake {
namespace {

namespace offset {
constexpr size_t kVersion = 0;
constexpr size_t kOp = 2;
constexpr size_t kSourcePort = 4;
constexpr size_t kDestinationPort = 6;
constexpr size_t kSourceQpn = 8;
constexpr size_t kDestinationQpn = 12;
constexpr size_t kDataSize = 16;
constexpr size_t kSenderId = 20;
constexpr size_t kReceiverId = 24;
constexpr size_t kReadsIn = 28;
constexpr size_t kSourcePortHigh = 29;
constexpr size_t kDestinationPortHigh = 30;
constexpr size_t kRepeats = 31;
constexpr size_t kMtu = 32;
constexpr size_t kSender = 36;
constexpr size_t kReceiver = 64;
constexpr size_t kProposalMarker = 92;
constexpr size_t kProposalType = 96;
constexpr size_t kAlternativeCount = 97;
constexpr size_t kProposalGid = 100;
constexpr size_t kAlternatives = 116;
constexpr size_t kRefusalMarker = 144;

constexpr size_t kBlockLid = 2;
constexpr size_t kBlockQpn = 4;
constexpr size_t kBlockGid = 8;
constexpr size_t kBlockService = 27;
}  // namespace offset

constexpr uint16_t kFirstWithReads = 7;
constexpr uint16_t kFirstUnpadded = 8;
constexpr uint16_t kFirstWithMtu = 9;
constexpr uint8_t kLargestMtu = 5;
constexpr uint32_t kRefused = 0x52465344;  // RFSD

// OFA dapl answers by editing the request, so a proposal that comes back must not pass for the peer's own.
constexpr uint32_t proposal_marker(Op op) {
  return op == Op::Request ? 0x47494451 : 0x47494452;
}  // GIDQ, GIDR

template <class Integer>
Integer load(const std::byte* from) {
  Integer value;
  std::memcpy(&value, from, sizeof value);
  return boost::endian::big_to_native(value);
}

template <class Integer>
void store(std::byte* into, uint32_t value) {
  const Integer big = boost::endian::native_to_big(static_cast<Integer>(value));
  std::memcpy(into, &big, sizeof big);
}

size_t stream_header_size(uint16_t version) {
  return version < kFirstUnpadded ? kPaddedHeaderSize : kHeaderSize;
}

bool carries_data(Op op) { return op == Op::Request || op == Op::Reply || op == Op::ConsumerReject; }

void write_proposed_gid(const Message& message, std::byte* header) {
  if (!message.proposed_gid) return;
  store<uint32_t>(header + offset::kProposalMarker, proposal_marker(message.op));
  store<uint8_t>(header + offset::kProposalType, static_cast<uint8_t>(message.proposed_gid->type));
  std::memcpy(header + offset::kProposalGid, message.proposed_gid->bytes.data(), sizeof(GidBytes));
  store<uint8_t>(header + offset::kAlternativeCount, message.alternatives.size());
  std::memcpy(header + offset::kAlternatives, message.alternatives.data(),
              message.alternatives.size() * sizeof(in_addr_t));
}

void read_alternatives(const std::byte* header, Message& message) {
  const size_t count = message.proposed_gid ? load<uint8_t>(header + offset::kAlternativeCount) : 0;
  message.alternatives.resize(count <= Alternatives::static_capacity ? count : 0);
  std::memcpy(message.alternatives.data(), header + offset::kAlternatives,
              message.alternatives.size() * sizeof(in_addr_t));
}

std::optional<Gid> read_proposed_gid(const std::byte* header, Op op) {
  Gid gid{.type = GidType{load<uint8_t>(header + offset::kProposalType)}};
  if (load<uint32_t>(header + offset::kProposalMarker) != proposal_marker(op) || gid.type > GidType::RoceV2) {
    return std::nullopt;
  }
  std::memcpy(gid.bytes.data(), header + offset::kProposalGid, sizeof(GidBytes));
  return gid;
}

size_t encode(const Message& message, size_t header_size, std::byte* into) {
  const Bytes data = message.data.view().first(carries_data(message.op) ? message.data.view().size() : 0);
  std::memset(into, 0, header_size);
  store<uint16_t>(into + offset::kVersion, message.version);
  store<uint16_t>(into + offset::kOp, static_cast<uint16_t>(message.op));
  store<uint16_t>(into + offset::kSourcePort, message.source_port);
  store<uint16_t>(into + offset::kDestinationPort, message.destination_port);
  store<uint32_t>(into + offset::kSourceQpn, message.source_qpn);
  store<uint32_t>(into + offset::kDestinationQpn, message.destination_qpn);
  store<uint16_t>(into + offset::kDataSize, data.size());
  store<uint32_t>(into + offset::kSenderId, message.sender_id);
  store<uint32_t>(into + offset::kReceiverId, message.receiver_id);
  store<uint8_t>(into + offset::kReadsIn, message.reads_in.value_or(0));
  store<uint8_t>(into + offset::kSourcePortHigh, message.source_port >> 16);
  store<uint8_t>(into + offset::kDestinationPortHigh, message.destination_port >> 16);
  store<uint8_t>(into + offset::kRepeats, message.repeats);
  store<uint8_t>(into + offset::kMtu, message.mtu);
  message.sender.write(into + offset::kSender);
  if (message.socket_address) {
    std::memcpy(into + offset::kReceiver, &*message.socket_address, sizeof(sockaddr_in));
  } else {
    message.receiver.write(into + offset::kReceiver);
  }
  write_proposed_gid(message, into);
  if (message.op == Op::ProviderReject && message.refused_by_listener)
    store<uint32_t>(into + offset::kRefusalMarker, kRefused);
  std::memcpy(into + header_size, data.data(), data.size());
  return header_size + data.size();
}

// Bytes that a version does not define may hold anything.
void read_limits(const std::byte* header, Message& message) {
  message.reads_in.reset();
  if (message.version >= kFirstWithReads) message.reads_in = load<uint8_t>(header + offset::kReadsIn);
  const auto mtu = load<uint8_t>(header + offset::kMtu);
  message.mtu = message.version >= kFirstWithMtu && mtu <= kLargestMtu ? mtu : 0;
}

uint32_t read_port(const std::byte* header, size_t low, size_t high) {
  return load<uint16_t>(header + low) | static_cast<uint32_t>(load<uint8_t>(header + high)) << 16;
}

// Judges each field as soon as it has arrived, so that a stranger is not waited for.
ParseResult decode_header(Bytes bytes, Message& message) {
  const std::byte* header = bytes.data();
  if (bytes.size() < offset::kSourcePort) return ParseResult::Incomplete;
  message.version = load<uint16_t>(header + offset::kVersion);
  message.op = Op{load<uint16_t>(header + offset::kOp)};
  if (message.version < kOldestVersion) return ParseResult::TooOld;
  if (message.op < Op::Request || message.op > Op::DisconnectReply) return ParseResult::UnknownOp;
  if (bytes.size() < kHeaderSize) return ParseResult::Incomplete;
  if (load<uint16_t>(header + offset::kDataSize) > kMaxData) return ParseResult::TooMuchData;

  message.source_port = read_port(header, offset::kSourcePort, offset::kSourcePortHigh);
  message.destination_port = read_port(header, offset::kDestinationPort, offset::kDestinationPortHigh);
  message.source_qpn = load<uint32_t>(header + offset::kSourceQpn);
  message.destination_qpn = load<uint32_t>(header + offset::kDestinationQpn);
  message.sender_id = load<uint32_t>(header + offset::kSenderId);
  message.receiver_id = load<uint32_t>(header + offset::kReceiverId);
  message.repeats = load<uint8_t>(header + offset::kRepeats);
  read_limits(header, message);
  message.sender = EndpointBlock::read(header + offset::kSender);
  message.receiver = EndpointBlock::read(header + offset::kReceiver);
  message.proposed_gid = read_proposed_gid(header, message.op);
  read_alternatives(header, message);
  message.refused_by_listener =
      message.op == Op::ProviderReject && load<uint32_t>(header + offset::kRefusalMarker) == kRefused;
  return ParseResult::Complete;
}

size_t declared_data_size(Bytes header) { return load<uint16_t>(header.data() + offset::kDataSize); }

}  // namespace

EndpointBlock EndpointBlock::read(const std::byte* from) {
  EndpointBlock block{.lid = load<uint16_t>(from + offset::kBlockLid),
                      .qpn = load<uint32_t>(from + offset::kBlockQpn),
                      .service = Service{load<uint8_t>(from + offset::kBlockService)}};
  std::memcpy(&block.family, from, sizeof block.family);
  std::memcpy(block.gid.data(), from + offset::kBlockGid, sizeof(GidBytes));
  return block;
}

void EndpointBlock::write(std::byte* zeroed) const {
  std::memcpy(zeroed, &family, sizeof family);
  store<uint16_t>(zeroed + offset::kBlockLid, lid);
  store<uint32_t>(zeroed + offset::kBlockQpn, qpn);
  std::memcpy(zeroed + offset::kBlockGid, gid.data(), sizeof(GidBytes));
  store<uint8_t>(zeroed + offset::kBlockService, static_cast<uint8_t>(service));
}

void MessageData::assign(Bytes data) {
  size_ = std::min(data.size(), kMaxData);
  std::copy_n(data.begin(), size_, bytes_.begin());
}

const char* describe(ParseResult result) {
  switch (result) {
    case ParseResult::Complete: return "a message that is out of place";
    case ParseResult::Incomplete: return "only part of a message";
    case ParseResult::TooOld: return "a message of a version that is too old";
    case ParseResult::UnknownOp: return "something other than a uDAPL message";
    case ParseResult::TooMuchData: return "too much private data";
    case ParseResult::SurplusBytes: return "more bytes than its request declares";
  }
  return "";
}

size_t encode_datagram(const Message& message, std::span<std::byte, kMaxDatagramSize> into) {
  return encode(message, kHeaderSize, into.data());
}

size_t encode_stream(const Message& message, std::span<std::byte, kMaxStreamSize> into) {
  return encode(message, stream_header_size(message.version), into.data());
}

ParseResult decode_datagram(Bytes bytes, Message& message) {
  if (const ParseResult result = decode_header(bytes, message); result != ParseResult::Complete)
    return result;
  const size_t declared = declared_data_size(bytes);
  const Bytes rest = bytes.subspan(kHeaderSize);
  // In every other message OFA dapl may have left the size of the request's data.
  if (message.op == Op::Request && rest.size() < declared) return ParseResult::Incomplete;
  message.data.assign(rest.first(std::min(declared, rest.size())));
  return ParseResult::Complete;
}

ParseResult decode_stream(Bytes bytes, Message& message) {
  if (const ParseResult result = decode_header(bytes, message); result != ParseResult::Complete)
    return result;
  const size_t declared = declared_data_size(bytes);
  size_t start = stream_header_size(message.version);
  if (message.op == Op::Request) {
    // Nothing follows a request. On its second attempt OFA dapl pads the header, whatever version it says.
    if (bytes.size() > kPaddedHeaderSize + declared) return ParseResult::SurplusBytes;
    if (bytes.size() > kHeaderSize + declared) start = kPaddedHeaderSize;
  }
  if (bytes.size() < start + declared) return ParseResult::Incomplete;
  message.data.assign(bytes.subspan(start, declared));
  return ParseResult::Complete;
}

}  // namespace dapl::handshake
