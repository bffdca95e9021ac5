// A port's GIDs, and which of them to use.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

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
  uint32_t interface = 0;  // the index of its network interface, on RoCE
};

class GidTable {
 public:
  // `entries` are in index order. Prefers `forced_index`, else routable RoCE v2, else `adapter_ip`, else
  // IPv4. Throws if there is no entry, or none at `forced_index`.
  GidTable(std::vector<LocalGid> entries, std::optional<uint32_t> forced_index,
           const std::optional<Address>& adapter_ip);

  // The only one that OFA dapl can pair with.
  const LocalGid& first() const { return entries_.front(); }
  const LocalGid& preferred() const { return entries_[preferred_]; }
  // The best one that pairs with a peer's, or null.
  const LocalGid* match(const Gid& peer) const;
  bool contains(const GidBytes& bytes) const;

 private:
  std::vector<LocalGid> entries_;
  size_t preferred_ = 0;
  bool forced_;
};

}  // namespace dapl::handshake
