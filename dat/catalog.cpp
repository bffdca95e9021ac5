#include "dat/catalog.h"

#include <algorithm>
#include <cstring>

#include "dat/log.h"
#include "dat/status.h"

namespace dat {
namespace {

DAT_PROVIDER_INFO make_key(const char* name, DAT_UINT32 major, DAT_UINT32 minor, bool thread_safe) {
  DAT_PROVIDER_INFO key{{}, major, minor, thread_safe ? DAT_TRUE : DAT_FALSE};
  snprintf(key.ia_name, sizeof key.ia_name, "%s", name);
  return key;
}

// How many parts of a request a line of the right name satisfies.
int closeness(const ConfEntry& line, const Request& request) {
  return !line.enabled() ? 0 : line.major != request.major ? 1 : 2;
}

}  // namespace

Catalog::Catalog(ConfFile conf) : conf_(std::move(conf)) {
  for (const ConfEntry& line : conf_.entries)
    if (line.enabled())
      find_or_add(make_key(line.name.c_str(), line.major, line.minor, line.thread_safe))
          .lines.push_back(&line);
}

Catalog::Key Catalog::key_of(const DAT_PROVIDER_INFO& info) {
  return {{info.ia_name, strnlen(info.ia_name, sizeof info.ia_name)},
          info.dapl_version_major,
          info.dapl_version_minor,
          info.is_thread_safe};
}

size_t Catalog::KeyHash::operator()(const Key& key) const {
  const auto& [name, major, minor, thread_safe] = key;
  return std::hash<std::string_view>()(name) + size_t{major} * 65599 + minor;
}

Entry* Catalog::find(const DAT_PROVIDER_INFO& key) {
  const auto found = by_key_.find(key_of(key));
  return found == by_key_.end() ? nullptr : found->second;
}

Entry& Catalog::find_or_add(const DAT_PROVIDER_INFO& key) {
  if (Entry* entry = find(key)) return *entry;
  std::list<Entry> added(1);  // Joined last, so that a lack of memory leaves no entry outside the index.
  added.front().info = key;
  by_key_.emplace(key_of(added.front().info), &added.front());
  entries_.splice(entries_.end(), added);
  return entries_.back();
}

Entry* Catalog::match(const Request& request) {
  if (request.major != DAT_VERSION_MAJOR)
    return nullptr;  // Other generations lay their tables out otherwise.
  for (const bool thread_safe : {request.thread_safe, !request.thread_safe}) {
    Entry* entry = find(make_key(request.name, request.major, request.minor, thread_safe));
    if (entry && (entry->provider || !entry->lines.empty())) return entry;
  }
  return nullptr;
}

DAT_RETURN Catalog::explain_miss(const Request& request) const {
  if (request.major != DAT_VERSION_MAJOR) {
    log_open_failure(request.name, "the program asks for DAT %u.%u; rebuild it against the DAT 2.0 headers",
                     request.major, request.minor);
    return error(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
  }
  const char* path = conf_.path.c_str();
  const ConfEntry* closest = nullptr;
  for (const ConfEntry& line : conf_.entries)
    if (line.name == request.name && (!closest || closeness(line, request) > closeness(*closest, request)))
      closest = &line;
  if (!closest) {
    log_open_failure(request.name, "%s has no entry of that name; run datinfo to see the names", path);
    return error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  }
  if (!closest->enabled()) {
    log_open_failure(
        request.name, "%s:%u is %s", path, closest->line,
        closest->kernel ? "a kernel entry; use a u2.0 entry" : "nondefault; change that to default");
    return error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  }
  log_open_failure(request.name, "%s:%u is for DAT %u.%u; use a u%u.%u entry", path, closest->line,
                   closest->major, closest->minor, request.major, request.minor);
  return error(DAT_PROVIDER_NOT_FOUND,
               closest->major != request.major ? DAT_MAJOR_NOT_FOUND : DAT_MINOR_NOT_FOUND);
}

}  // namespace dat
