// Where an adapter's connection manager can be reached, and how an adapter address says so.
#pragma once

#include <cstdint>

#include "openib/handshake/message.h"

namespace dapl::ucm {

// The port and the queue pair of a connection manager. The LID is zero on RoCE, and the GID on InfiniBand.
struct UdAddress {
  handshake::Gid gid;
  uint16_t lid = 0;
  uint32_t qpn = 0;

  bool operator==(const UdAddress&) const = default;

  bool on_roce() const { return gid.type != handshake::GidType::InfiniBand; }
  // Whether it names one queue pair of one port.
  bool is_valid() const;
};

// On InfiniBand the address also shows `first_gid`, as OFA dapl's does; nothing depends on it.
Address address_of(const UdAddress& ud_address, const handshake::GidBytes& first_gid = {});

// Reads beyond the first 16 bytes only when they do not say enough. Throws DAT_INVALID_ADDRESS.
UdAddress parse_ud_address(const sockaddr& address);

// "LID 0x12 QPN 0x34", or the same with an IP address.
AddressText describe(const UdAddress& ud_address) noexcept;

// Spreads every bit of its input over the result (the finaliser of SplitMix64).
constexpr uint64_t mix(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

uint64_t hash(const UdAddress& ud_address, uint64_t seed);

}  // namespace dapl::ucm
