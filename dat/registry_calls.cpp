// The calls that the registry answers itself: those that open, close, list and register.
#include <dat2/dat_ib_extensions.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "dat/adapter_table.h"
#include "dat/dat12_calls.h"
#include "dat/listing.h"
#include "dat/log.h"
#include "dat/open_failure.h"
#include "dat/registry.h"
#include "dat/status.h"

namespace dat {
namespace {

// A provider built without extensions has a shorter table, so the last slot is not read before one reports
// them.
constinit std::atomic<bool> extensions_seen = false;

// Keeps exceptions and thread cancellation on their own sides of the C boundary.
template <class Call>
DAT_RETURN guarded(Call call) {
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  DAT_RETURN status = DAT_SUCCESS;
  try {
    status = call();
  } catch (const std::bad_alloc&) {
    status = error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
  } catch (const std::exception&) {
    status = error(DAT_INTERNAL_ERROR);
  }
  pthread_setcancelstate(cancel_state, nullptr);
  return status;
}

bool is_valid_name(const char* name) {
  return name && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

// An iWARP adapter reports a version and no kind of extension. It has the counters all the same.
void note_extensions(const DAT_PROVIDER& provider, DAT_IA_HANDLE object) {
  DAT_IA_ATTR attr{};
  if (provider.ia_query_func(object, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr) == DAT_SUCCESS &&
      (attr.extension_supported != DAT_EXTENSION_NONE || attr.extension_version != 0))
    extensions_seen = true;
}

// OFA dapl's registry makes is_thread_safe repeat what dat.conf says, so a provider that is safe regardless
// says so in a named attribute.
bool is_thread_safe(const DAT_PROVIDER& provider, DAT_IA_HANDLE object) {
  DAT_PROVIDER_ATTR attr{};
  if (provider.ia_query_func(object, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &attr) != DAT_SUCCESS)
    return false;
  const std::span named(attr.provider_specific_attr, attr.num_provider_specific_attr);
  return attr.is_thread_safe || std::ranges::any_of(named, [](const DAT_NAMED_ATTR& a) {
           return strcmp(a.name, "DAT_THREAD_SAFE") == 0 && strcmp(a.value, "TRUE") == 0;
         });
}

bool is_own(const DAT_PROVIDER& provider) { return provider.extension == own_provider_mark(); }

DAT_RETURN call_extension(const DAT_PROVIDER* provider, DAT_HANDLE handle, DAT_EXTENDED_OP op, ...) {
  va_list arguments;
  va_start(arguments, op);
  const DAT_RETURN status = provider->handle_extendedop_func(handle, op, arguments);
  va_end(arguments);
  return status;
}

DAT_RETURN open_in_provider(const DAT_PROVIDER& provider, const Request& request, DAT_COUNT async_evd_qlen,
                            DAT_EVD_HANDLE& evd, DAT_IA_HANDLE& object, OpenFailure& failure) {
  char* name = const_cast<char*>(request.name);
  const DAT_RETURN status = is_own(provider) ? call_extension(&provider, name, kOpenWithCauseOp,
                                                              async_evd_qlen, &evd, &object, &failure.cause)
                                             : provider.ia_open_func(name, async_evd_qlen, &evd, &object);
  failure.by_provider = status != DAT_SUCCESS;
  if (status == DAT_SUCCESS || failure.cause[0] != '\0') return status;
  const char* type = "";
  const char* subtype = "";
  dat_strerror(status, &type, &subtype);
  return failure.explain(status, "its provider returns %s (%#x) and no cause; DAPL_DBG_TYPE=1 may show one",
                         type, status);
}

DAT_RETURN open_adapter(const Request& request, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE& async_evd,
                        DAT_IA_HANDLE& ia, OpenFailure& failure) {
  registry::Lease lease;
  if (const DAT_RETURN status = registry::acquire(request, lease, failure)) return status;
  const auto release_slot = [](AdapterSlot* slot) { slot->release(); };
  std::unique_ptr<AdapterSlot, decltype(release_slot)> slot(AdapterSlot::reserve());
  if (!slot)
    return failure.explain(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
                           "this process has too many adapters open; close some");

  // Consumers reuse async_evd from one attempt to the next, so a failure must leave it as it was.
  const DAT_PROVIDER& provider = *lease->provider;
  DAT_EVD_HANDLE evd = async_evd;
  DAT_IA_HANDLE object = nullptr;
  if (const DAT_RETURN status = open_in_provider(provider, request, async_evd_qlen, evd, object, failure))
    return status;
  slot->publish(object, lease.get());

  note_extensions(provider, object);
  if (request.thread_safe && !lease->info.is_thread_safe && !is_thread_safe(provider, object)) {
    provider.ia_close_func(object, DAT_CLOSE_ABRUPT_FLAG);
    return failure.explain(error(DAT_PROVIDER_NOT_FOUND, DAT_THREAD_SAFETY_NOT_FOUND),
                           "the program asks for thread safety, which this provider lacks; use another");
  }
  async_evd = evd;
  ia = slot.release()->handle();
  static_cast<void>(lease.release());  // The slot has it until close_adapter.
  return DAT_SUCCESS;
}

DAT_RETURN close_adapter(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  AdapterSlot* slot = AdapterSlot::by_handle(ia);
  if (!slot || !slot->begin_close()) return bad_handle(DAT_INVALID_HANDLE_IA);
  if (const DAT_RETURN status = slot->entry()->provider->ia_close_func(slot->object(), flags)) {
    slot->abandon_close();
    return status;
  }
  const registry::Lease lease(slot->entry());
  slot->release();
  return DAT_SUCCESS;
}

// For the calls other than dat_ia_open, whose failures never count towards the message at exit.
DAT_RETURN acquire_or_log(const Request& request, registry::Lease& lease,
                          decltype(registry::acquire)* acquire = registry::acquire) {
  OpenFailure failure;
  const DAT_RETURN status = acquire(request, lease, failure);
  if (status != DAT_SUCCESS) log_open_failure(request.name, failure.cause.data(), false);
  return status;
}

// The provider gets the name in place of a handle, and stores its handle through the next argument.
DAT_RETURN open_query(DAT_EXTENDED_OP op, va_list arguments) {
  char* name = va_arg(arguments, char*);
  if (!is_valid_name(name)) return bad_argument(DAT_INVALID_ARG1);
  va_list rest;
  va_copy(rest, arguments);
  const DAT_HANDLE* handle = va_arg(rest, DAT_HANDLE*);
  va_end(rest);
  if (!handle) return bad_argument(DAT_INVALID_ARG2);

  std::list<registry::Query> query(1);
  registry::Lease& lease = query.front().lease;
  if (const DAT_RETURN status = acquire_or_log({name}, lease)) return status;
  const auto call = lease->provider->handle_extendedop_func;
  if (const DAT_RETURN status = call ? call(name, op, arguments) : error(DAT_NOT_IMPLEMENTED)) return status;
  extensions_seen = true;
  query.front().handle = *handle;
  registry::keep_query(query);
  return DAT_SUCCESS;
}

DAT_RETURN close_query(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  std::list<registry::Query> query = registry::take_query(handle);
  if (query.empty()) return bad_handle(DAT_INVALID_HANDLE_IA);
  const DAT_RETURN status = query.front().lease->provider->handle_extendedop_func(handle, op, arguments);
  if (status != DAT_SUCCESS) registry::keep_query(query);
  return status;
}

[[gnu::cold, gnu::noinline]] DAT_RETURN query_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  const DAT_RETURN status = guarded(
      [&] { return op & DAT_OPEN_EXTENSION_BASE ? open_query(op, copy) : close_query(handle, op, copy); });
  va_end(copy);
  return status;
}

// What an entry's provider says of another adapter. It can be asked only through an open adapter.
DAT_HA_RELATIONSHIP opinion(const registry::Lease& lease, DAT_NAME_PTR other) {
  const AdapterSlot* slot = lease ? AdapterSlot::by_entry(lease.get()) : nullptr;
  DAT_IA_HANDLE object = slot ? slot->object() : nullptr;
  DAT_BOOLEAN related = DAT_FALSE;
  if (!object || lease->provider->ia_ha_related_func(object, other, &related) != DAT_SUCCESS)
    return DAT_HA_UNKNOWN;
  return related ? DAT_HA_TRUE : DAT_HA_FALSE;
}

DAT_RETURN relate(DAT_NAME_PTR first_name, DAT_NAME_PTR second_name, DAT_HA_RELATIONSHIP& relationship) {
  registry::Lease first;
  registry::Lease second;
  if (const DAT_RETURN status = acquire_or_log({first_name}, first, registry::acquire_if_in_use))
    return status;
  if (const DAT_RETURN status = acquire_or_log({second_name}, second, registry::acquire_if_in_use))
    return status;
  const DAT_HA_RELATIONSHIP a = opinion(first, second_name);
  const DAT_HA_RELATIONSHIP b = opinion(second, first_name);
  relationship = a == DAT_HA_UNKNOWN ? b : b == DAT_HA_UNKNOWN || a == b ? a : DAT_HA_CONFLICTING;
  return DAT_SUCCESS;
}

// A 1.2 program copies 16 bytes of an address, so it can use none but IPv4.
bool address_suits(const DAT_IA_ATTR& attr, Api api) {
  return api == Api::Dat20 || !attr.ia_address_ptr || attr.ia_address_ptr->sa_family == AF_INET;
}

// A query open finds the device and its address, but starts no thread and creates no queue.
bool answers_query(const DAT_PROVIDER& provider, const Request& request) {
  DAT_IA_HANDLE query = nullptr;
  DAT_IA_ATTR attr{};
  if (call_extension(&provider, const_cast<char*>(request.name), DAT_IB_OPEN_QUERY_OP, &query,
                     DAT_IA_ATTR_MASK{DAT_IA_FIELD_ALL}, &attr, DAT_PROVIDER_ATTR_MASK{0},
                     static_cast<DAT_PROVIDER_ATTR*>(nullptr)) != DAT_SUCCESS)
    return false;
  const bool usable = address_suits(attr, request.api);
  call_extension(&provider, query, DAT_IB_CLOSE_QUERY_OP);
  return usable;
}

// Another vendor's provider may have no query open, and nothing tells whether it has.
bool opens_fully(const Request& request) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  OpenFailure unreported;
  if (open_adapter(request, 1, async_evd, ia, unreported) != DAT_SUCCESS) return false;
  DAT_IA_ATTR attr{};
  DAT_IA_HANDLE object = adapter_object(ia);
  DAT_IA_QUERY(object, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr);
  const bool usable = address_suits(attr, request.api);
  close_adapter(ia, DAT_CLOSE_ABRUPT_FLAG);
  return usable;
}

bool opens_here(const Entry& entry, Api api) {
  Request request{entry.info.ia_name, 2, 0, false, api};
  if (api == Api::Dat12) std::tie(request.major, request.minor) = std::pair(1, 2);
  registry::Lease lease;
  if (acquire_or_log(request, lease) != DAT_SUCCESS) return false;
  return is_own(*lease->provider) ? answers_query(*lease->provider, request) : opens_fully(request);
}

DAT_RETURN list_entries(Api api, DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO* list[]) {
  if (!count) return bad_argument(DAT_INVALID_ARG2);
  const auto entries = choose_listed(registry::list(api), capacity > 0 ? capacity : SIZE_MAX, api,
                                     [api](const Entry& entry) { return opens_here(entry, api); });
  *count = static_cast<DAT_COUNT>(entries.size());
  if (capacity <= 0) return bad_argument(DAT_INVALID_ARG1);
  if (!list || std::count(list, list + *count, nullptr) > 0) return bad_argument(DAT_INVALID_ARG3);
  for (DAT_COUNT i = 0; i < *count; ++i) *list[i] = entries[i]->info;
  return DAT_SUCCESS;
}

DAT_RETURN checked_open(const Request& request, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia) {
  if (!is_valid_name(request.name)) return bad_argument(DAT_INVALID_ARG1);
  if (!async_evd) return bad_argument(DAT_INVALID_ARG3);
  if (!ia) return bad_argument(DAT_INVALID_ARG4);
  return guarded([&] {
    OpenFailure failure;
    const DAT_RETURN status = open_adapter(request, async_evd_qlen, *async_evd, *ia, failure);
    record_open(request.name, status, failure);
    return status;
  });
}

}  // namespace
}  // namespace dat

using namespace dat;

// NOLINTBEGIN(readability-non-const-parameter): the ABI gives the name's type.
DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe) {
  const Request request{name, major, minor, thread_safe != DAT_FALSE, Api::Dat20};
  return checked_open(request, async_evd_qlen, async_evd, ia);
}

DAT_RETURN udapl_dat12_open(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE* async_evd,
                            DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe) {
  const Request request{name, major, minor, thread_safe != DAT_FALSE, Api::Dat12};
  return checked_open(request, async_evd_qlen, async_evd, ia);
}
// NOLINTEND(readability-non-const-parameter)

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  return guarded([&] { return close_adapter(ia, flags); });
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...) {
  va_list arguments;
  va_start(arguments, op);
  DAT_RETURN status = error(DAT_NOT_IMPLEMENTED);
  if (op & (DAT_OPEN_EXTENSION_BASE | DAT_CLOSE_EXTENSION_BASE)) {
    status = query_op(handle, op, arguments);
  } else if (DAT_HANDLE object = any_object(handle); !object) {
    status = bad_handle(DAT_INVALID_HANDLE1);
  } else if (extensions_seen.load(std::memory_order_relaxed)) {
    if (const auto call = DAT_HANDLE_TO_PROVIDER(object)->handle_extendedop_func)
      status = call(object, op, arguments);
  }
  va_end(arguments);
  return status;
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE known, DAT_IA_HANDLE* other) {
  if (!other) return bad_argument(DAT_INVALID_ARG2);
  DAT_IA_HANDLE found = nullptr;
  if (is_small_integer(known)) {
    found = adapter_object(known);
  } else if (const AdapterSlot* slot = AdapterSlot::by_object(known)) {
    found = slot->handle();
  }
  if (!found) return bad_handle(DAT_INVALID_HANDLE_IA);
  *other = found;
  return DAT_SUCCESS;
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO* list[]) {
  return guarded([&] { return list_entries(Api::Dat20, capacity, count, list); });
}

DAT_RETURN udapl_dat12_list(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO* list[]) {
  return guarded([&] { return list_entries(Api::Dat12, capacity, count, list); });
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info) {
  if (!provider) return bad_argument(DAT_INVALID_ARG1);
  if (!info || !is_valid_name(info->ia_name)) return bad_argument(DAT_INVALID_ARG2);
  return guarded([&] { return registry::add_provider(*provider, *info); });
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info) {
  if (!provider) return bad_argument(DAT_INVALID_ARG1);
  if (!info) return bad_argument(DAT_INVALID_ARG2);
  return guarded([&] { return registry::remove_provider(*info); });
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first_name, DAT_NAME_PTR second_name,
                                          DAT_HA_RELATIONSHIP* relationship) {
  if (!is_valid_name(first_name)) return bad_argument(DAT_INVALID_ARG1);
  if (!is_valid_name(second_name)) return bad_argument(DAT_INVALID_ARG2);
  if (!relationship) return bad_argument(DAT_INVALID_ARG3);
  return guarded([&] { return relate(first_name, second_name, *relationship); });
}
