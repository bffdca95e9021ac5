#include "dat/listing.h"

#include <algorithm>
#include <unordered_set>

#include "dat/known_providers.h"
#include "dat/launcher.h"
#include "dat/log.h"

namespace dat {
namespace {

using Entries = std::vector<const Entry*>;

bool is_named(const Entry* entry) { return job_names(entry->info.ia_name); }

void drop_loopback(Entries& entries) {
  std::erase_if(entries, [](const Entry* entry) {
    if (!is_loopback(*entry->lines.front()) || is_named(entry)) return false;
    log_trace("not listing %s: it serves one host, and the job has several", entry->info.ia_name);
    return true;
  });
}

void drop_tcp_twins(Entries& entries, Api api) {
  std::unordered_set<std::string_view> with_shared_memory;
  for (const Entry* entry : entries)
    if (const ConfEntry& line = *entry->lines.front();
        is_software(line) && !forces_tcp(line) && serves(line, api))
      with_shared_memory.insert(device_of(line));
  std::erase_if(entries, [&](const Entry* entry) {
    const ConfEntry& line = *entry->lines.front();
    return forces_tcp(line) && with_shared_memory.contains(device_of(line)) && !is_named(entry);
  });
}

// A site that lists one port in its file does not want a job's traffic on all the others.
void drop_built_in_if_others_open(Entries& entries, const std::function<bool(const Entry&)>& opens) {
  const auto is_spare = [](const Entry* entry) { return entry->built_in && !is_named(entry); };
  if (std::ranges::any_of(entries, is_spare) &&
      std::ranges::any_of(entries, [&](const Entry* entry) { return !entry->built_in && opens(*entry); }))
    std::erase_if(entries, is_spare);
}

}  // namespace

Entries choose_listed(Entries entries, size_t capacity, Api api,
                      const std::function<bool(const Entry&)>& opens) {
  if (job_spans_hosts()) drop_loopback(entries);
  if (job_uses_every_entry()) drop_built_in_if_others_open(entries, opens);
  if (entries.size() > capacity || job_uses_every_entry()) drop_tcp_twins(entries, api);
  if (entries.size() <= capacity) return entries;

  std::unordered_set<const Entry*> kept;
  const auto keep_if = [&](auto wanted) {
    for (const Entry* entry : entries)
      if (kept.size() < capacity && !kept.contains(entry) && wanted(entry)) kept.insert(entry);
  };
  const auto is_for_dat12 = [](const Entry* entry) { return entry->info.dapl_version_major == 1; };
  keep_if(is_named);
  if (api == Api::Dat12) keep_if([&](const Entry* entry) { return is_for_dat12(entry) && opens(*entry); });
  keep_if([&](const Entry* entry) { return !is_for_dat12(entry) && opens(*entry); });
  if (kept.empty()) keep_if([](const Entry*) { return true; });
  std::erase_if(entries, [&](const Entry* entry) { return !kept.contains(entry); });
  return entries;
}

}  // namespace dat
