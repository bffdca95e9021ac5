#include "tools/datperf/origin.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>
#include <map>
#include <span>

#include "tools/datperf/error.h"

namespace datperf {
namespace {

using NamedAttributes = std::map<std::string, std::string>;

NamedAttributes named_attributes(DAT_IA_HANDLE ia) {
  DAT_IA_ATTR adapter{};
  DAT_PROVIDER_ATTR provider{};
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  check(dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &adapter, DAT_PROVIDER_FIELD_ALL, &provider),
        "dat_ia_query");
  NamedAttributes named;
  for (const DAT_NAMED_ATTR& attribute :
       std::span(provider.provider_specific_attr, provider.num_provider_specific_attr)) {
    if (attribute.name != nullptr && attribute.value != nullptr) named[attribute.name] = attribute.value;
  }
  return named;
}

std::string provider_file(DAT_EP_HANDLE ep) {
  Dl_info symbol{};
  if (dladdr(reinterpret_cast<void*>(DAT_HANDLE_TO_PROVIDER(ep)->ep_free_func), &symbol) == 0)
    return "unknown";
  return std::filesystem::weakly_canonical(symbol.dli_fname);
}

std::string path_of(DAT_IA_HANDLE ia, NamedAttributes& named) {
  if (named["DAT_IB_PROVIDER_NAME"] != "SOFT")
    return fmt::format("verbs on {} ({})", named["DAT_IB_DEVICE_NAME"], named["DAT_IB_PROVIDER_NAME"]);
  std::array<DAT_UINT64, DCNT_IA_PATH_TCP + 1> counters{};
  check(dat_ib_query_counters(ia, DCNT_IA_PATH_TCP, counters.data(), 0), "dat_ib_query_counters");
  return counters[DCNT_IA_PATH_TCP] != 0 ? "TCP" : "shared memory";
}

}  // namespace

Origin origin_of(const std::string& adapter, DAT_IA_HANDLE ia, DAT_EP_HANDLE ep) {
  NamedAttributes named = named_attributes(ia);
  const std::string release = named["DAT_PROVIDER_RELEASE"];  // "udapl 1.2.3"
  const size_t space = release.find(' ');
  const bool known = space != std::string::npos;
  return {.library = known ? release.substr(0, space) : "other",
          .release = known ? release.substr(space + 1) : "unknown",
          .library_file = provider_file(ep),
          .adapter = adapter,
          .path = path_of(ia, named)};
}

}  // namespace datperf
