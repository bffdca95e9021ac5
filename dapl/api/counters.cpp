// The counter calls of the IB extension.
#include <cinttypes>
#include <functional>
#include <span>

#include "dapl/adapter/adapter.h"
#include "dapl/api/call.h"
#include "dapl/api/counter_names.h"
#include "dapl/api/entry_points.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

struct CounterSet {
  const char* prefix;
  std::function<uint64_t(size_t index, bool reset)> read;
  std::span<const char* const> names;
  size_t all;  // the index that means every counter below it
};

// The port's own counters, in two kinds that are started and stopped apart.
struct PortRange {
  bool diagnostic;
  size_t begin;
  size_t end;
};
constexpr PortRange kLinkCounters{false, DCNT_IA_LNK_ERR_RCV, DCNT_IA_DIAG_ERR_RQ_RAE};
constexpr PortRange kDiagnosticCounters{true, DCNT_IA_DIAG_ERR_RQ_RAE, DCNT_IA_ALL_COUNTERS};

CounterValues port_totals(const Adapter& adapter) {
  CounterValues totals{};
  adapter.device().read_port_counters(totals);
  return totals;
}

void add_port_counts(Adapter& adapter, const PortRange& range) {
  CounterValues* const before = adapter.port_counters_at_start(range.diagnostic).get();
  if (before == nullptr) return;
  const CounterValues now = port_totals(adapter);
  for (size_t i = range.begin; i < range.end; ++i) {
    if (now[i] > (*before)[i]) adapter.counters()[i] += now[i] - (*before)[i];
  }
  *before = now;
}

template <class Counters>
auto reader_of(Counters& counters) {
  return [&counters](size_t i, bool reset) -> uint64_t {
    const uint64_t value = counters[i];
    if (reset) counters[i] -= value;
    return value;
  };
}

CounterSet counters_of(const LockedSlot& locked) {
  if (locked && locked.type() == Adapter::kType) {
    auto& adapter = locked.as<Adapter>();
    add_port_counts(adapter, kLinkCounters);
    add_port_counts(adapter, kDiagnosticCounters);
    return {"DCNT_IA_", reader_of(adapter.counters()), kAdapterCounterNames, DCNT_IA_ALL_COUNTERS};
  }
  if (locked && locked.type() == Endpoint::kType) {
    return {"DCNT_EP_", reader_of(locked.as<Endpoint>().counters()), kEndpointCounterNames,
            DCNT_EP_ALL_COUNTERS};
  }
  require(locked && locked.type() == Evd::kType, failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1));
  return {"DCNT_EVD_", reader_of(locked.as<Evd>().counters()), kEvdCounterNames, DCNT_EVD_ALL_COUNTERS};
}

// Printing can cover the counters beyond `all`; a consumer's array cannot.
template <class Visit>
DAT_RETURN visit_counters(DAT_HANDLE handle, int index, bool reset, bool beyond_all, Visit visit) {
  return no_cancel_catching([&] {
    const LockedSlot locked(handle, LockedSlot::Side::Lane);
    const CounterSet set = counters_of(locked);
    const auto chosen = static_cast<size_t>(index);
    require_argument(chosen == set.all || chosen < set.names.size(), 2);
    const size_t begin = chosen == set.all ? 0 : chosen;
    const size_t end = chosen != set.all ? chosen + 1 : beyond_all ? set.names.size() : set.all;
    for (size_t i = begin; i < end; ++i) {
      visit(set, i, set.read(i, false), chosen == set.all);
      if (reset) set.read(i, true);
    }
  });
}

// Connection counters are always on.
void switch_counters(Adapter& adapter, int kind, bool on) {
  require_argument(kind == DCNT_IA_CM || kind == DCNT_IA_LNK || kind == DCNT_IA_DIAG, 2);
  if (kind == DCNT_IA_CM) return;
  const PortRange& range = kind == DCNT_IA_LNK ? kLinkCounters : kDiagnosticCounters;
  add_port_counts(adapter, range);
  adapter.port_counters_at_start(range.diagnostic) =
      on ? std::make_unique<CounterValues>(port_totals(adapter)) : nullptr;
}

}  // namespace

DAT_RETURN query_counters(DAT_HANDLE handle, int index, DAT_UINT64* values, int reset) {
  return visit_counters(handle, index, reset != 0, false,
                        [values](const CounterSet& /*set*/, size_t i, uint64_t value, bool /*all*/) {
                          require_argument(values != nullptr, 3);
                          values[i] = value;
                        });
}

DAT_RETURN print_counters(DAT_HANDLE handle, int index, int reset) {
  return visit_counters(handle, index, reset != 0, true,
                        [](const CounterSet& set, size_t i, uint64_t value, bool all) {
                          if (!all || value != 0)
                            log_always("%s%s = %" PRIu64, set.prefix, set.names[i], value);
                        });
}

DAT_RETURN start_counters(DAT_HANDLE handle, int kind) {
  return Call<&switch_counters>::control(handle, kind, true);
}

DAT_RETURN stop_counters(DAT_HANDLE handle, int kind) {
  return Call<&switch_counters>::control(handle, kind, false);
}

}  // namespace dapl
