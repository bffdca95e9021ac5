#include "openib/handshake/port_gids.h"

#include <net/if.h>

#include <algorithm>
#include <span>

#include "openib/verbs/optional_call.h"

namespace dapl::handshake {
namespace {

// Laid out as ibv_gid_entry, whose types have the values of GidType.
struct KernelGidEntry {
  alignas(ibv_gid) GidBytes gid;
  uint32_t index;
  uint32_t port;
  uint32_t type;
  uint32_t interface;
};

// One system call in place of hundreds, from rdma-core 32 on.
std::optional<std::vector<LocalGid>> read_whole_table(const verbs::Port& port) {
  using Query = ssize_t(ibv_context*, KernelGidEntry*, size_t count, uint32_t flags, size_t entry_size);
  static auto* const query = verbs::optional_call<Query>("_ibv_query_gid_table");
  if (query == nullptr) return std::nullopt;

  // The call fails unless there is room for the entries of all ports, and takes at most 64 KiB.
  std::vector<KernelGidEntry> entries(UINT16_MAX / sizeof(KernelGidEntry));
  const ssize_t count = query(port.context(), entries.data(), entries.size(), 0, sizeof(KernelGidEntry));
  if (count < 0) return std::nullopt;
  std::vector<LocalGid> gids;
  for (const KernelGidEntry& entry : std::span(entries).first(count)) {
    if (entry.port != port.number()) continue;
    gids.push_back({{entry.gid, static_cast<GidType>(entry.type)}, entry.index, entry.interface});
  }
  return gids;
}

}  // namespace

std::optional<LocalGid> read_gid(const verbs::Port& port, uint32_t index) {
  ibv_gid gid{};
  if (ibv_query_gid(port.context(), port.number(), static_cast<int>(index), &gid) != 0) return std::nullopt;
  LocalGid entry{.gid = {std::to_array(gid.raw)}, .index = index};
  if (!port.is_ethernet()) return gid.global.interface_id != 0 ? std::optional(entry) : std::nullopt;
  if (entry.gid.bytes == GidBytes{}) return std::nullopt;

  const std::string name = std::to_string(index);
  entry.gid.type = port.read_file("gid_attrs/types/" + name) == "RoCE v2" ? GidType::RoceV2 : GidType::RoceV1;
  entry.interface = if_nametoindex(port.read_file("gid_attrs/ndevs/" + name).c_str());
  return entry;
}

std::vector<LocalGid> read_gids(const verbs::Port& port) {
  if (auto gids = read_whole_table(port)) return std::move(*gids);
  std::vector<LocalGid> gids;
  for (int index = 0; index < port.attributes().gid_tbl_len; ++index) {
    if (const auto entry = read_gid(port, index)) gids.push_back(*entry);
  }
  return gids;
}

}  // namespace dapl::handshake
