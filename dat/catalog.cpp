#include "dat/catalog.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "dat/known_providers.h"
#include "dat/status.h"

namespace dat {
namespace {

DAT_PROVIDER_INFO make_key(const char* name, DAT_UINT32 major, DAT_UINT32 minor, bool thread_safe) {
  DAT_PROVIDER_INFO key{{}, major, minor, thread_safe ? DAT_TRUE : DAT_FALSE};
  snprintf(key.ia_name, sizeof key.ia_name, "%s", name);
  return key;
}

DAT_PROVIDER_INFO make_key(const ConfEntry& line) {
  return make_key(line.name.c_str(), line.major, line.minor, line.thread_safe);
}

// How many parts of a request a line of the right name satisfies.
int closeness(const ConfEntry& line, const Request& request) {
  return !line.enabled() ? 0 : line.major != request.major ? 1 : line.minor != request.minor ? 2 : 3;
}

// Other versions lay their structures out otherwise than the library that was called.
bool fits_library(const Request& request) {
  return request.api == Api::Dat12 ? request.major == 1 && request.minor == 2 : request.major == 2;
}

DAT_RETURN explain_line(const Request& request, const ConfFile& file, const ConfEntry& line,
                        OpenFailure& failure) {
  const std::string place = file.place(line.line);
  if (!line.enabled())
    return failure.explain(
        error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), "%s is %s", place.c_str(),
        line.kernel ? "a kernel entry; use a u2.0 entry" : "nondefault; change that to default");
  if (line.major == request.major && line.minor == request.minor)
    return failure.explain(
        error(DAT_PROVIDER_NOT_FOUND),
        "%s is for DAT 1.2, and its library %s has no counterpart here; name libdaplcma.so.1 "
        "or libdaplscm.so.1",
        place.c_str(), printable(line.library).c_str());
  return failure.explain(
      error(DAT_PROVIDER_NOT_FOUND, line.major != request.major ? DAT_MAJOR_NOT_FOUND : DAT_MINOR_NOT_FOUND),
      "%s is for DAT %u.%u; use a u%u.%u entry", place.c_str(), line.major, line.minor, request.major,
      request.minor);
}

DAT_RETURN explain_unknown_name(const Request& request, const std::vector<const ConfFile*>& files,
                                OpenFailure& failure) {
  constexpr DAT_RETURN kUnknown = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  std::string paths;
  for (const ConfFile* file : files) {
    for (const ConfProblem& problem : file->problems)
      if (problem.name == request.name)
        return failure.explain(kUnknown, "%s", file->describe(problem).c_str());
    paths += (paths.empty() ? "" : ", then ") + file->path;
  }
  return failure.explain(kUnknown, "%s has no entry of that name; run datinfo to see the names",
                         files.size() == 1 ? paths.c_str() : ("dat.conf (" + paths + ')').c_str());
}

}  // namespace

bool serves(const ConfEntry& line, Api api) {
  return line.major == 2 || (api == Api::Dat12 && line.is_dat12() && library_for(line));
}

Catalog::Catalog(ConfFiles files) : files_(std::move(files)) {
  for (const ConfFile& file : files_)
    for (const ConfEntry& line : file.entries) {
      if (!line.enabled()) continue;
      Entry& entry = find_or_add(make_key(line));
      entry.lines.push_back(&line);
      entry.built_in = file.origin == ConfOrigin::BuiltIn;
    }
}

std::vector<const ConfFile*> Catalog::files(Api api) const {
  std::vector<const ConfFile*> visible;
  for (const ConfFile& file : files_)
    if (api == Api::Dat12 || file.origin != ConfOrigin::Dat12) visible.push_back(&file);
  return visible;
}

std::vector<const Entry*> Catalog::list(Api api) {
  std::vector<const Entry*> listed;
  std::unordered_set<const Entry*> seen;
  for (const ConfFile* file : files(api))
    for (const ConfEntry& line : file->entries)
      if (const Entry* entry = find(make_key(line)); line.enabled() && seen.insert(entry).second)
        listed.push_back(entry);
  return listed;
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

Entry* Catalog::match_version(const Request& request, DAT_UINT32 major, DAT_UINT32 minor) {
  for (const bool thread_safe : {request.thread_safe, !request.thread_safe}) {
    Entry* entry = find(make_key(request.name, major, minor, thread_safe));
    if (!entry) continue;
    // A table that a 1.2 program added by hand has the wrong layout.
    if (entry->provider && major == 2) return entry;
    if (std::ranges::any_of(entry->lines, [&](auto* line) { return serves(*line, request.api); }))
      return entry;
  }
  return nullptr;
}

Entry* Catalog::match(const Request& request) {
  if (!fits_library(request)) return nullptr;
  Entry* entry = match_version(request, request.major, request.minor);
  return !entry && request.api == Api::Dat12 ? match_version(request, 2, 0) : entry;
}

DAT_RETURN Catalog::explain_miss(const Request& request, OpenFailure& failure) const {
  if (!fits_library(request)) {
    const bool same_major = request.api == Api::Dat12 && request.major == 1;
    return failure.explain(
        error(DAT_PROVIDER_NOT_FOUND, same_major ? DAT_MINOR_NOT_FOUND : DAT_MAJOR_NOT_FOUND),
        "the program asks %s for DAT %u.%u; link with -ldat for 1.2, or with -ldat2 for 2.0",
        request.api == Api::Dat12 ? "libdat.so.1" : "libdat2.so.2", request.major, request.minor);
  }
  const ConfFile* closest_file = nullptr;
  const ConfEntry* closest = nullptr;
  for (const ConfFile* file : files(request.api))
    for (const ConfEntry& line : file->entries)
      if (line.name == request.name && (!closest || closeness(line, request) > closeness(*closest, request)))
        std::tie(closest_file, closest) = std::pair(file, &line);
  return closest ? explain_line(request, *closest_file, *closest, failure)
                 : explain_unknown_name(request, files(request.api), failure);
}

}  // namespace dat
