// Messages laid out by offset, as OFA dapl 2.1.10 does it, without the codec under test.
#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace wire {

enum Op : uint16_t {
  kRequest = 1,
  kReply,
  kConsumerReject,
  kProviderReject,
  kReadyToUse,
  kDisconnect,
  kDisconnected
};

enum Offset : size_t {
  kVersion = 0,
  kOp = 2,
  kDestinationPort = 6,
  kSourceQpn = 8,
  kLength = 16,
  kReads = 28,
  kMtu = 32,
  kQpn = 40,
  kGid = 44,
  kQpType = 63,
  kTrailer = 64,
  kMarker = 92,
  kProposalType = 96,
  kProposalGid = 100,
  kHeader = 148,
};

inline void put(std::string& bytes, size_t offset, size_t size, uint32_t value) {
  for (size_t i = size; i-- > 0; value >>= 8) bytes.at(offset + i) = static_cast<char>(value);
}

inline uint32_t get(std::string_view bytes, size_t offset, size_t size) {
  uint32_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | static_cast<uint8_t>(bytes.at(offset + i));
  return value;
}

inline std::string gid(const char* text) {
  std::string bytes(16, '\0');
  inet_pton(AF_INET6, text, bytes.data());
  return bytes;
}

// From an RC queue pair, number 0x4321, that allows 4 reads and an MTU of 4096.
inline std::string message(uint16_t op, std::string_view data = {}, uint16_t version = 9,
                           size_t header = kHeader) {
  std::string bytes(header, '\0');
  put(bytes, kVersion, 2, version);
  put(bytes, kOp, 2, op);
  put(bytes, kLength, 2, data.size());
  put(bytes, kReads, 1, 4);
  put(bytes, kMtu, 1, 5);
  put(bytes, kQpn, 4, 0x4321);
  put(bytes, kQpType, 1, 2);
  return bytes.append(data);
}

// With our addition, for RoCE v2 unless told otherwise.
inline std::string proposing(std::string bytes, const char* proposed, uint8_t type = 2) {
  bytes.replace(kMarker, 4, get(bytes, kOp, 2) == kRequest ? "GIDQ" : "GIDR");
  put(bytes, kProposalType, 1, type);
  return bytes.replace(kProposalGid, 16, gid(proposed));
}

inline std::span<const std::byte> view(std::string_view bytes) { return std::as_bytes(std::span(bytes)); }

inline std::string text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace wire
