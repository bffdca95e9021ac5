// Loads a provider for an entry's first use and unloads it after the last.
//
// One mutex guards all of it and is never held across a call into a provider. Providers expect their init and
// fini calls to come one at a time, so at most one entry is "in transit". Nothing here is destroyed at exit,
// when other threads may still be calling. Failure to allocate throws std::bad_alloc.
#pragma once

#include "dat/catalog.h"

namespace dat::registry {

// One use of an entry, which keeps its provider loaded.
struct Releaser {
  void operator()(Entry* entry) const noexcept;
};
using Lease = std::unique_ptr<Entry, Releaser>;

// Loads the provider if need be. Releasing never waits for another thread, so a provider's own thread may do
// it.
DAT_RETURN acquire(const Request& request, Lease& lease, OpenFailure& failure);

// Empty unless the entry is in use already.
DAT_RETURN acquire_if_in_use(const Request& request, Lease& lease, OpenFailure& failure);

// The lease behind a handle from an open-query. It travels as a list of one, so that keeping it cannot fail.
struct Query {
  DAT_HANDLE handle = nullptr;
  Lease lease;
};
void keep_query(std::list<Query>& query) noexcept;
std::list<Query> take_query(DAT_HANDLE handle);

DAT_RETURN add_provider(const DAT_PROVIDER& provider, const DAT_PROVIDER_INFO& key);
DAT_RETURN remove_provider(const DAT_PROVIDER_INFO& key);

// The entries of dat.conf, in file order.
std::vector<const Entry*> list(Api api);

}  // namespace dat::registry
