#include "openib/handshake/gid.h"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace dapl::handshake {
namespace {

constexpr std::array<uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

bool has_ipv4_prefix(const GidBytes& gid) {
  return std::memcmp(gid.data(), kIpv4Prefix.data(), kIpv4Prefix.size()) == 0;
}

auto merit(const Gid& gid, const std::optional<Address>& adapter_ip) {
  const bool routable = gid.type != GidType::InfiniBand && !ip_of(gid.bytes).is_link_local();
  return std::tuple(routable && gid.type == GidType::RoceV2, adapter_ip && gid.bytes == gid_of(*adapter_ip),
                    gid.is_ipv4(), routable);
}

}  // namespace

bool Gid::is_ipv4() const { return has_ipv4_prefix(bytes); }

bool Gid::is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

bool Gid::pairs_with(const Gid& other) const {
  if (type != other.type) return false;
  return type == GidType::InfiniBand ||
         (is_ipv4() == other.is_ipv4() && is_link_local() == other.is_link_local());
}

GidBytes gid_of(const Address& ip) {
  GidBytes gid{};
  if (ip.family() == AF_INET) {
    std::memcpy(gid.data(), kIpv4Prefix.data(), kIpv4Prefix.size());
    std::memcpy(&gid[kIpv4Prefix.size()], &ip.v4.sin_addr, sizeof ip.v4.sin_addr);
  } else {
    std::memcpy(gid.data(), &ip.v6.sin6_addr, gid.size());
  }
  return gid;
}

Address ip_of(const GidBytes& gid) {
  Address ip;
  if (has_ipv4_prefix(gid)) {
    ip.v4.sin_family = AF_INET;
    std::memcpy(&ip.v4.sin_addr, &gid[kIpv4Prefix.size()], sizeof ip.v4.sin_addr);
  } else {
    ip.v6.sin6_family = AF_INET6;
    std::memcpy(&ip.v6.sin6_addr, gid.data(), gid.size());
  }
  return ip;
}

bool LocalGid::shares_subnet_with(const Gid& peer) const {
  return prefix_length != 0 && gid.pairs_with(peer) &&
         ip_of(peer.bytes).in_subnet(ip_of(gid.bytes), prefix_length);
}

std::vector<LocalGid> own_gids(std::vector<LocalGid> entries, std::span<const InterfaceAddress> addresses) {
  std::vector<LocalGid> own;
  for (LocalGid& entry : entries) {
    const auto address = std::ranges::find(addresses, entry.gid.bytes, [](const InterfaceAddress& interface) {
      return gid_of(interface.address);
    });
    if (address != addresses.end()) entry.prefix_length = address->prefix_length;
    const bool is_default = entry.gid.is_link_local() && entry.gid.bytes == entries.front().gid.bytes;
    if (entry.gid.type == GidType::InfiniBand || address != addresses.end() || is_default)
      own.push_back(entry);
  }
  return own;
}

GidTable::GidTable(std::vector<LocalGid> entries, std::optional<uint32_t> forced_index,
                   const std::optional<Address>& adapter_ip)
    : entries_(std::move(entries)), forced_(forced_index.has_value()) {
  if (entries_.empty()) {
    throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "the port has no GID; bring its interface up and give it an address");
  }
  const auto chosen = forced_index ? std::ranges::find(entries_, *forced_index, &LocalGid::index)
                                   : std::ranges::max_element(entries_, {}, [&](const LocalGid& entry) {
                                       return merit(entry.gid, adapter_ip);
                                     });
  if (chosen == entries_.end()) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "the port has no GID at DAPL_IB_GID_INDEX=%u; unset it, or pick one from ibv_devinfo -v",
                forced_index.value_or(0));
  }
  preferred_ = chosen - entries_.begin();
}

const LocalGid* GidTable::match(const Gid& peer) const {
  if (forced_) return preferred().gid.pairs_with(peer) ? &preferred() : nullptr;
  const LocalGid& best = *std::ranges::max_element(entries_, {}, [&](const LocalGid& entry) {
    return std::tuple(entry.gid.pairs_with(peer), entry.shares_subnet_with(peer), &entry == &preferred(),
                      !ip_of(entry.gid.bytes).is_link_local());
  });
  return best.gid.pairs_with(peer) ? &best : nullptr;
}

const LocalGid* GidTable::find(const Gid& gid) const {
  if (preferred().gid == gid) return &preferred();
  const auto found = std::ranges::find(entries_, gid, &LocalGid::gid);
  return found != entries_.end() ? &*found : nullptr;
}

Alternatives GidTable::alternatives_to(const Gid& proposed) const {
  Alternatives others;
  for (const LocalGid& entry : entries_) {
    const Address ip = ip_of(entry.gid.bytes);
    const bool fits = entry.gid.type == proposed.type && entry.gid.is_ipv4() && !ip.is_link_local();
    if (fits && !forced_ && entry.gid != proposed && others.size() < Alternatives::static_capacity)
      others.push_back(ip.v4.sin_addr.s_addr);
  }
  return others;
}

ErrorText GidTable::list() const noexcept {
  ErrorText text{};
  for (const LocalGid& entry : entries_) {
    if (entry.gid.type != preferred().gid.type) continue;
    text = formatted("%s%s%u (%s)", text.data(), text[0] != 0 ? ", " : "", entry.index,
                     ip_of(entry.gid.bytes).text().data());
  }
  return text;
}

bool GidTable::contains(const GidBytes& bytes) const {
  return std::ranges::any_of(entries_, [&](const LocalGid& entry) { return entry.gid.bytes == bytes; });
}

}  // namespace dapl::handshake
