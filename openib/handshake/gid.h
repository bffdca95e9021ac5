// A port's GIDs, and which of them to use.
#pragma once

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "dapl/base/error.h"
#include "dapl/net/address.h"

namespace dapl::handshake {

using GidBytes = std::array<uint8_t, 16>;

// These values travel in messages and addresses.
enum class GidType : uint8_t { InfiniBand = 0, RoceV1 = 1, RoceV2 = 2 };

struct Gid {
  GidBytes bytes{};
  GidType type = GidType::InfiniBand;

  bool operator==(const Gid&) const = default;

  bool is_ipv4() const;
  bool is_link_local() const;
  // Whether traffic can flow between the two: RoCE needs the same version, family and scope at both ends.
  bool pairs_with(const Gid& other) const;
};

// RoCE writes IP addresses as GIDs, IPv4 ones as ::ffff:a.b.c.d.
GidBytes gid_of(const Address& ip);
Address ip_of(const GidBytes& gid);

struct LocalGid {
  Gid gid;
  uint32_t index = 0;
  uint32_t interface = 0;      // the index of its network interface, on RoCE
  unsigned prefix_length = 0;  // of its IP subnet; 0 if it has none

  bool shares_subnet_with(const Gid& peer) const;
};

// The kernel lists the GIDs of every network namespace. This drops those of RoCE that are not among
// `addresses`, and gives the others their subnets. The port's default GID stays, which is no interface's
// without IPv6.
std::vector<LocalGid> own_gids(std::vector<LocalGid> entries, std::span<const InterfaceAddress> addresses);

// IPv4 addresses that stand for GIDs, as many as a message has room for.
using Alternatives = boost::container::static_vector<in_addr_t, 7>;

// Chooses among a port's GIDs.
class GidTable {
 public:
  // `entries` are in index order. Prefers `forced_index`, else routable RoCE v2, else `adapter_ip`, else
  // IPv4. Throws if there is no entry, or none at `forced_index`.
  GidTable(std::vector<LocalGid> entries, std::optional<uint32_t> forced_index,
           const std::optional<Address>& adapter_ip);

  // The only one that OFA dapl can pair with.
  const LocalGid& first() const { return entries_.front(); }
  const LocalGid& preferred() const { return entries_[preferred_]; }
  // The best one that pairs with a peer's, which is one in its subnet if there is any; or null.
  const LocalGid* match(const Gid& peer) const;
  const LocalGid* find(const Gid& gid) const;
  // "1 (192.0.2.1), 3 (2001:db8::1)", for a message: those of the preferred type, by index.
  ErrorText list() const noexcept;
  bool contains(const GidBytes& bytes) const;
  // Those that a peer may choose in place of `proposed`: the other IPv4 GIDs of its type.
  Alternatives alternatives_to(const Gid& proposed) const;

 private:
  std::vector<LocalGid> entries_;
  size_t preferred_ = 0;
  bool forced_;
};

}  // namespace dapl::handshake
