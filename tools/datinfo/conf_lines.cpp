#include "tools/datinfo/conf_lines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "dat/known_providers.h"

namespace datinfo {
namespace {

constexpr char kRdmaCm[] = "libdaplofa.so.2";
constexpr char kSocketCm[] = "libdaploscm.so.2";
constexpr char kDatagramCm[] = "libdaploucm.so.2";
constexpr char kSoftware[] = "libdaplsoft.so.2";

std::string in_quotes(const std::string& field) {
  std::ostringstream text;
  text << std::quoted(field);
  return text.str();
}

std::string quoted_if_needed(const std::string& field) {
  return field.find_first_of(" \t\f\v\"#") == std::string::npos ? field : in_quotes(field);
}

// OFA dapl and the shipped file name the providers for DAT 1.2 so.
std::string library_in_version(const std::string& library, uint32_t major) {
  return major == 1 && library == kRdmaCm     ? "libdaplcma.so.1"
         : major == 1 && library == kSocketCm ? "libdaplscm.so.1"
                                              : library;
}

dat::ConfEntry served_by(dat::ConfEntry entry, const std::string& library, const std::string& parameters) {
  entry.is_default = true;
  entry.library = library_in_version(library, entry.major);
  entry.parameters = parameters;
  entry.text =
      fmt::format(R"({0} u{1}.{2} {3}threadsafe default {4} dapl.{1}.{2} {5} "")",
                  quoted_if_needed(entry.name), entry.major, entry.minor, entry.thread_safe ? "" : "non",
                  quoted_if_needed(entry.library), in_quotes(parameters));
  return entry;
}

bool has_interface(const RdmaPort& port, const std::string& name) {
  return std::ranges::find(port.interfaces, name) != port.interfaces.end();
}

// A device alone stands for its first active port, or else its first.
const RdmaPort& port_named(const std::string& target, const std::vector<RdmaPort>& ports) {
  const RdmaPort* found = nullptr;
  std::vector<std::string> known;
  for (const RdmaPort& port : ports) {
    const std::string name = port.device + ':' + port.number;
    const bool matches = target == name || target == port.device ||
                         target == port.device + ' ' + port.number || has_interface(port, target);
    if (matches && (!found || (found->state != "ACTIVE" && port.state == "ACTIVE"))) found = &port;
    known.push_back(name);
    known.insert(known.end(), port.interfaces.begin(), port.interfaces.end());
  }
  if (found) return *found;
  throw BadTarget(fmt::format("\"{}\" is neither an entry nor an RDMA port or interface; this host has {}",
                              dat::printable(target),
                              known.empty() ? "no RDMA port" : fmt::to_string(fmt::join(known, ", "))));
}

}  // namespace

ConfLines entries_for(const std::vector<RdmaPort>& ports) {
  ConfLines entries;
  const auto add = [&](const std::string& name, const char* library, const std::string& parameters) {
    if (std::ranges::find(entries, name, &dat::ConfEntry::name) == entries.end())
      entries.push_back(served_by({.name = name, .major = 2}, library, parameters));
  };
  if (!ports.empty()) add("ofa-v2-auto", kRdmaCm, "auto 0");
  for (const RdmaPort& port : ports)
    for (const std::string& interface : port.interfaces) {
      add("ofa-v2-" + interface, kRdmaCm, interface + " 0");
      // The name that job scripts in clouds give.
      if (port.link_layer == "Ethernet" && !port.iwarp)
        add("ofa-v2-cma-roe-" + interface, kRdmaCm, interface + " 0");
    }
  for (const auto& [letter, library] : {std::pair{'s', +kSocketCm}, std::pair{'u', +kDatagramCm}})
    for (const RdmaPort& port : ports)
      if (!port.iwarp)  // It connects through librdmacm only.
        add("ofa-v2-" + port.device + '-' + port.number + letter, library, port.device + ' ' + port.number);
  add("ofa-v2-soft", kSoftware, "lo 0");
  add("ofa-v2-soft-tcp", kSoftware, "lo 0 tcp");
  add(kSoftwareBetweenHosts, kSoftware, "auto 0");
  return entries;
}

dat::ConfEntry pointed_at(dat::ConfEntry entry, const std::string& target, const std::vector<RdmaPort>& ports,
                          const ConfLines& others) {
  for (const dat::ConfEntry& other : others)
    if (other.name == target && dat::library_for(other))
      return served_by(std::move(entry), dat::library_for(other), other.parameters);
  if (dat::is_software(entry)) {
    const std::string_view device = dat::device_of(entry);
    const std::string parameters = target + (device.data() + device.size());  // It keeps words such as tcp.
    return served_by(std::move(entry), kSoftware, parameters);
  }
  const RdmaPort& port = port_named(target, ports);
  const bool by_interface = has_interface(port, target);
  const bool wants_rdma_cm = entry.library.empty() ? by_interface
                                                   : dat::names_library(entry, "libdaplofa") ||
                                                         dat::names_library(entry, "libdaplcma");
  if (!port.interfaces.empty() && (wants_rdma_cm || port.iwarp))
    return served_by(std::move(entry), kRdmaCm, (by_interface ? target : port.interfaces.front()) + " 0");
  const char* library = dat::names_library(entry, "libdaploucm") ? kDatagramCm : kSocketCm;
  return served_by(std::move(entry), library, port.device + ' ' + port.number);
}

}  // namespace datinfo
