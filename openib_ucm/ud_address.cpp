// An InfiniBand address is OFA dapl's endpoint block. A RoCE port has no LID, so there the field holds a
// multicast LID, which no port can have, that says where in the 28 bytes the GID is.
#include "openib_ucm/ud_address.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "dapl/base/error.h"

namespace dapl::ucm {
namespace {

using handshake::EndpointBlock;
using handshake::GidBytes;
using handshake::GidType;

constexpr uint16_t kFirstMulticastLid = 0xc000;

// The high byte of the LID field. The low byte is the GID's type.
enum class Form : uint8_t {
  Ipv4 = 0xf4,       // in bytes 12 to 15, which MPI stacks copy, and in 24 to 27, which Debian's tools do
  LinkLocal = 0xf5,  // the interface identifier in bytes 8 to 15
  Ipv6 = 0xf6,       // the GID in bytes 8 to 23
};

constexpr size_t kShortSize = 16;
constexpr size_t kGidAt = 8;
constexpr size_t kIpv4At = 12;
constexpr size_t kSecondIpv4At = 24;
constexpr std::array<uint8_t, 8> kLinkLocalPrefix{0xfe, 0x80};

Form form_of(const handshake::Gid& gid) {
  if (gid.is_ipv4()) return Form::Ipv4;
  return std::equal(kLinkLocalPrefix.begin(), kLinkLocalPrefix.end(), gid.bytes.begin()) ? Form::LinkLocal
                                                                                         : Form::Ipv6;
}

[[noreturn]] void malformed(const char* why) {
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED),
              "the address %s; pass all 28 bytes that dat_ia_query gave the peer on a UD CM entry", why);
}

template <class Container>
bool all_zero(const Container& bytes) {
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
}

GidBytes read_gid(Form form, const uint8_t* address) {
  GidBytes gid{};
  switch (form) {
    case Form::Ipv4: {
      const uint8_t* ipv4 = address + (all_zero(std::span(address + kIpv4At, 4)) ? kSecondIpv4At : kIpv4At);
      if (all_zero(std::span(ipv4, 4))) break;
      Address ip;
      ip.v4.sin_family = AF_INET;
      std::memcpy(&ip.v4.sin_addr, ipv4, sizeof ip.v4.sin_addr);
      return handshake::gid_of(ip);
    }
    case Form::LinkLocal:
      if (all_zero(std::span(address + kGidAt, 8))) break;
      std::copy_n(address + kGidAt, 8, std::ranges::copy(kLinkLocalPrefix, gid.begin()).out);
      return gid;
    case Form::Ipv6:
      std::copy_n(address + kGidAt, gid.size(), gid.begin());
      if (all_zero(gid)) break;
      return gid;
  }
  malformed("holds no GID");
}

}  // namespace

bool UdAddress::is_valid() const {
  constexpr uint32_t kFirstQpn = 2;  // 0 and 1 manage the subnet
  constexpr uint32_t kMulticastQpn = 0xffffff;
  return qpn >= kFirstQpn && qpn < kMulticastQpn && (on_roce() || (lid != 0 && lid < kFirstMulticastLid));
}

Address address_of(const UdAddress& ud_address, const GidBytes& first_gid) {
  EndpointBlock block{AF_INET6, ud_address.lid, ud_address.qpn, first_gid, handshake::Service::Datagram};
  const Form form = form_of(ud_address.gid);
  const uint8_t* gid_end = ud_address.gid.bytes.data() + sizeof(GidBytes);
  if (ud_address.on_roce()) {
    block.lid = static_cast<uint8_t>(form) << 8 | static_cast<uint8_t>(ud_address.gid.type);
    block.gid = {};
    std::copy(gid_end - (form == Form::Ipv6 ? 16 : 8), gid_end, block.gid.begin());
  }
  Address address;
  auto* bytes = reinterpret_cast<std::byte*>(&address);
  block.write(bytes);
  if (ud_address.on_roce() && form == Form::Ipv4) std::memcpy(bytes + kSecondIpv4At, gid_end - 4, 4);
  return address;
}

UdAddress parse_ud_address(const sockaddr& address) {
  std::array<std::byte, EndpointBlock::kSize> start{};
  std::memcpy(start.data(), &address, kShortSize);
  const EndpointBlock block = EndpointBlock::read(start.data());
  // OFA dapl leaves the family out of the addresses in its events.
  if (block.family != AF_INET6 && block.family != AF_UNSPEC) malformed("is not one of UD CM");
  UdAddress ud_address{.lid = block.lid, .qpn = block.qpn};
  const auto type = static_cast<GidType>(block.lid & 0xff);
  if (block.lid >= kFirstMulticastLid && (type == GidType::RoceV1 || type == GidType::RoceV2)) {
    ud_address.gid = {read_gid(static_cast<Form>(block.lid >> 8), reinterpret_cast<const uint8_t*>(&address)),
                      type};
    ud_address.lid = 0;
  }
  if (!ud_address.is_valid()) malformed("names no queue pair");
  return ud_address;
}

AddressText describe(const UdAddress& ud_address) noexcept {
  AddressText text{};
  if (ud_address.on_roce()) {
    std::snprintf(text.data(), text.size(), "%.45s QPN 0x%x",
                  handshake::ip_of(ud_address.gid.bytes).text().data(), ud_address.qpn);
  } else {
    std::snprintf(text.data(), text.size(), "LID 0x%x QPN 0x%x", ud_address.lid, ud_address.qpn);
  }
  return text;
}

uint64_t hash(const UdAddress& ud_address, uint64_t seed) {
  std::array<uint64_t, 2> gid{};
  std::memcpy(gid.data(), ud_address.gid.bytes.data(), sizeof gid);
  return mix(mix(mix(seed ^ gid[0]) ^ gid[1]) ^ (uint64_t{ud_address.lid} << 32 | ud_address.qpn));
}

}  // namespace dapl::ucm
