#include "dat/registry.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "dat/known_providers.h"
#include "dat/log.h"
#include "dat/status.h"

namespace dat::registry {
namespace {

using Lock = std::unique_lock<std::mutex>;

struct State {
  Catalog catalog;
  Entry* in_transit = nullptr;
  std::condition_variable transit_ended;
  std::list<Query> queries;
  std::vector<Entry*> tried;  // The entries that may have a library, so that a close looks at no others.
};

constinit std::mutex mutex;
constinit State* state = nullptr;  // Made by the first call that needs dat.conf.

void report(const ConfFile& conf) {
  constexpr size_t kMostReported = 20;  // Every rank of a job prints them, and the file may be no dat.conf.
  log_trace("reading %s", conf.path.c_str());
  for (size_t i = 0; i < std::min(conf.problems.size(), kMostReported); ++i)
    log_error("%s", conf.describe(conf.problems[i]).c_str());
  if (conf.problems.size() > kMostReported)
    log_error("%s: %zu more bad lines; datinfo lists them", conf.path.c_str(),
              conf.problems.size() - kMostReported);
}

Lock lock_state() {
  Lock lock(mutex);
  if (!state) {
    ConfFiles files = read_conf();
    std::ranges::for_each(files, report);
    state = new State{Catalog(std::move(files))};
  }
  return lock;
}

// While it exists the mutex is free, and its thread alone may call init and fini or touch entry.library.
class Transit {
 public:
  Transit(Entry& entry, Lock& lock) : lock_(lock) {
    state->in_transit = &entry;
    lock_.unlock();
  }
  Transit(const Transit&) = delete;
  ~Transit() {
    lock_.lock();
    state->in_transit = nullptr;
    state->transit_ended.notify_all();
  }

 private:
  Lock& lock_;
};

void unload(Entry& entry, Lock& lock) {
  {
    const Transit transit(entry, lock);
    entry.library.fini(entry.info);
    entry.library = {};
    log_trace("unloaded the provider of %s", entry.info.ia_name);
  }
  entry.provider = nullptr;  // Even if fini left it registered, the table may be unmapped.
}

// A thread that finds an entry in transit leaves this to the thread that has it.
void unload_unused(Lock& lock) {
  while (!state->in_transit) {
    const auto unused = std::ranges::find(state->tried, 0U, &Entry::uses);
    if (unused == state->tried.end()) return;
    Entry& entry = **unused;
    state->tried.erase(unused);
    if (entry.library) unload(entry, lock);
  }
}

void load_line(Entry& entry, const ConfEntry& line, Lock& lock, ProviderLibrary::Reason& reason) {
  const Transit transit(entry, lock);
  entry.library = ProviderLibrary::load(library_for(line), reason);
  if (!entry.library && names_library(line, "libdaplomcm"))
    snprintf(reason.text, sizeof reason.text,
             "library %s is for Xeon Phi, which is not supported; use another entry", line.library.c_str());
  if (!entry.library) return;
  log_trace("loaded %s for %s", library_for(line), entry.info.ia_name);
  errno = 0;
  entry.library.init(entry.info, line.parameters.c_str());
  reason.out_of_memory |= errno == ENOMEM;  // Init has no result to say so.
}

// Tries the entry's lines in turn, until a provider registers.
DAT_RETURN load(Entry& entry, Lock& lock, OpenFailure& failure) {
  ProviderLibrary::Reason reason{"its provider was removed; add it again"};
  state->tried.push_back(&entry);
  for (const ConfEntry* line : entry.lines) {
    if (!library_for(*line)) continue;
    load_line(entry, *line, lock, reason);
    if (entry.provider) return DAT_SUCCESS;
    if (!entry.library) continue;
    snprintf(reason.text, sizeof reason.text,
             R"(library %s refuses the parameters "%s"; write them as "DEVICE PORT")", library_for(*line),
             line->parameters.c_str());
    unload(entry, lock);
  }
  if (reason.out_of_memory)
    return failure.explain(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
                           "no memory to load its provider; check ulimit -v and free memory");
  return failure.explain(error(DAT_PROVIDER_NOT_FOUND), "%s", reason.text);
}

// The child has none of the threads that were loading or waiting. What they loaded is forgotten, not
// unloaded.
void reset_in_child() {
  if (state) {
    new (&state->transit_ended) std::condition_variable;
    if (Entry* entry = std::exchange(state->in_transit, nullptr)) {
      new (&entry->library) ProviderLibrary;
      entry->provider = nullptr;
    }
  }
  mutex.unlock();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, reset_in_child);
}

}  // namespace

void Releaser::operator()(Entry* entry) const noexcept {
  Lock lock(mutex);
  if (--entry->uses == 0) unload_unused(lock);
}

DAT_RETURN acquire(const Request& request, Lease& lease, OpenFailure& failure) {
  Lock lock = lock_state();
  Entry* entry = state->catalog.match(request);
  if (!entry) return state->catalog.explain_miss(request, failure);
  state->transit_ended.wait(
      lock, [&] { return !state->in_transit || (entry->provider && state->in_transit != entry); });
  DAT_RETURN status = DAT_SUCCESS;
  if (!entry->provider) status = load(*entry, lock, failure);
  if (status == DAT_SUCCESS) {
    ++entry->uses;
    lease.reset(entry);
  }
  unload_unused(lock);
  return status;
}

DAT_RETURN acquire_if_in_use(const Request& request, Lease& lease, OpenFailure& failure) {
  const Lock lock = lock_state();
  Entry* entry = state->catalog.match(request);
  if (!entry) return state->catalog.explain_miss(request, failure);
  if (entry->uses > 0) {
    ++entry->uses;
    lease.reset(entry);
  }
  return DAT_SUCCESS;
}

void keep_query(std::list<Query>& query) noexcept {
  const Lock lock(mutex);
  state->queries.splice(state->queries.end(), query);
}

std::list<Query> take_query(DAT_HANDLE handle) {
  const Lock lock = lock_state();
  std::list<Query> query;
  const auto found = std::ranges::find(state->queries, handle, &Query::handle);
  if (found != state->queries.end()) query.splice(query.end(), state->queries, found);
  return query;
}

DAT_RETURN add_provider(const DAT_PROVIDER& provider, const DAT_PROVIDER_INFO& key) {
  const Lock lock = lock_state();
  Entry& entry = state->catalog.find_or_add(key);
  // A 1.2 entry of dat.conf belongs to the provider that is loaded for it, whose table is one of 2.0.
  const bool reserved = key.dapl_version_major == 1 && !entry.lines.empty() && state->in_transit != &entry;
  if (entry.provider || reserved) return error(DAT_PROVIDER_ALREADY_REGISTERED);
  entry.provider = &provider;
  return DAT_SUCCESS;
}

DAT_RETURN remove_provider(const DAT_PROVIDER_INFO& key) {
  const Lock lock = lock_state();
  Entry* entry = state->catalog.find(key);
  if (!entry || !entry->provider) return error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  if (entry->uses > 0) return error(DAT_PROVIDER_IN_USE);
  entry->provider = nullptr;
  return DAT_SUCCESS;
}

std::vector<const Entry*> list(Api api) {
  const Lock lock = lock_state();
  return state->catalog.list(api);
}

}  // namespace dat::registry
