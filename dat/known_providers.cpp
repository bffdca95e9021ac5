#include "dat/known_providers.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace dat {
namespace {

constexpr std::pair<std::string_view, const char*> kDat12Providers[] = {{"libdaplcma", "libdaplofa.so.2"},
                                                                        {"libdaplscm", "libdaploscm.so.2"}};
constexpr std::string_view kOwnProviders[] = {"libdaplofa", "libdaploscm", "libdaploucm", "libdaplsoft"};

bool names_loopback(std::string_view device) {
  return device == "lo" || device == "localhost" || device == "::1" || device.starts_with("127.");
}

}  // namespace

const char* library_for(const ConfEntry& line) {
  if (line.major != 1) return line.library.c_str();
  for (const auto& [stem, successor] : kDat12Providers)
    if (names_library(line, stem)) return successor;
  const bool own = std::ranges::any_of(kOwnProviders, [&](auto stem) { return names_library(line, stem); });
  return own ? line.library.c_str() : nullptr;
}

bool names_library(const ConfEntry& line, std::string_view stem) {
  const auto file = std::string_view(line.library).substr(line.library.rfind('/') + 1);
  return file.substr(0, file.find(".so")) == stem;
}

std::string_view device_of(const ConfEntry& line) {
  std::string_view rest = line.parameters;
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  return rest.substr(0, rest.find_first_of(" \t"));
}

bool is_software(const ConfEntry& line) { return names_library(line, "libdaplsoft"); }

bool forces_tcp(const ConfEntry& line) {
  const std::string_view device = device_of(line);
  return is_software(line) && strcasestr(device.data() + device.size(), "tcp");
}

bool is_loopback(const ConfEntry& line) {
  const char* moved_to = is_software(line) ? getenv("DAPL_SOFT_NETDEV") : nullptr;
  return names_loopback(device_of(line)) && (!moved_to || !*moved_to || names_loopback(moved_to));
}

}  // namespace dat
