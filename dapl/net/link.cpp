#include "dapl/net/link.h"

#include <net/if.h>

#include <string_view>

#include "dapl/net/netlink.h"

namespace dapl {
namespace {

// The headers of older systems do not name these.
constexpr uint16_t kAlternativeNameAttribute = 53;  // IFLA_ALT_IFNAME
constexpr uint16_t kMasterKindAttribute = 4;        // IFLA_INFO_SLAVE_KIND
constexpr size_t kAlternativeNameSize = 128;        // ALTIFNAMSIZ

std::string attribute_text(NetlinkBytes value) {
  const std::string_view text(reinterpret_cast<const char*>(value.data()), value.size());
  return std::string(text.substr(0, text.find('\0')));
}

}  // namespace

std::optional<Link> Link::find(const std::string& name) {
  if (name.size() >= kAlternativeNameSize) return std::nullopt;
  NetlinkQuery<ifinfomsg, 8192> query(RTM_GETLINK, {});
  // The kernel looks for either attribute among both kinds of name, but the first holds only a short one.
  query.add(name.size() < IFNAMSIZ ? uint16_t{IFLA_IFNAME} : kAlternativeNameAttribute,
            std::as_bytes(std::span(name.c_str(), name.size() + 1)));
  if (query.ask(route_netlink_socket()) != 0) return std::nullopt;

  Link link{.name = attribute_text(find_attribute(query.attributes(), IFLA_IFNAME))};
  if (attribute_text(
          find_attribute(find_attribute(query.attributes(), IFLA_LINKINFO), kMasterKindAttribute)) == "vrf") {
    uint32_t master = 0;
    query.read(IFLA_MASTER, master);
    if (std::array<char, IFNAMSIZ> text{}; if_indextoname(master, text.data()) != nullptr)
      link.vrf = text.data();
  }
  return link;
}

}  // namespace dapl
