#include "tools/datinfo/adapter.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

#include "tools/datinfo/configuration.h"
#include "tools/datinfo/host.h"
#include "tools/datinfo/registry_library.h"

namespace datinfo {
namespace {

// For providers that do not explain themselves.
std::string guess_cause(DAT_RETURN status) {
  if (const auto warning = foreign_registry_warning()) return *warning;
  switch (DAT_GET_TYPE(status)) {
    case DAT_PROVIDER_NOT_FOUND: return "no such device; check the name in dat.conf";
    case DAT_INVALID_ADDRESS:
      return "the interface is absent, down or without an address; check it with ip address";
    case DAT_INSUFFICIENT_RESOURCES: return "a limit was reached; check ulimit -l and ulimit -n";
    default: return "the provider gives no reason; check the device and port in dat.conf";
  }
}

// An adapter that was opened for DAT 1.2 takes the calls of 2.0 all the same: only libdat.so.1 translates.
DAT_RETURN open_entry(std::string name, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia) {
  if (const auto entry = Configuration().find(name); dat12_open_function() && entry && entry->dat12_only)
    return dat12_open_function()(name.data(), 8, async_evd, ia, 1, 2, DAT_FALSE);
  return dat_ia_open(name.data(), 8, async_evd, ia);
}

std::string address_text(const sockaddr* address) {
  char text[INET6_ADDRSTRLEN] = "none";
  if (address && address->sa_family == AF_INET)
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text, sizeof text);
  if (address && address->sa_family == AF_INET6)
    inet_ntop(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, text, sizeof text);
  return text;
}

template <class T>
Fact fact(const char* section, const char* name, const T& value) {
  if constexpr (std::is_array_v<T>) {
    return {section, name, std::string(value, strnlen(value, sizeof value))};
  } else if constexpr (std::is_same_v<T, DAT_BOOLEAN>) {
    return {section, name, value ? "true" : "false", false};
  } else {
    return {section, name, std::to_string(value), false};
  }
}

void note_named(const DAT_NAMED_ATTR* attributes, DAT_COUNT count, const Note& note) {
  for (const DAT_NAMED_ATTR& named : std::span(attributes, count))
    if (named.name && named.value) note({"named", named.name, named.value});
}

#define NOTE(field) note(fact(section, #field, attr.field))

void note_limits(const DAT_IA_ATTR& attr, const Note& note) {
  const char* section = "adapter";
  note({section, "address", address_text(attr.ia_address_ptr)});
  NOTE(adapter_name);
  NOTE(vendor_name);
  NOTE(hardware_version_major);
  NOTE(hardware_version_minor);
  NOTE(firmware_version_major);
  NOTE(firmware_version_minor);
  NOTE(max_eps);
  NOTE(max_dto_per_ep);
  NOTE(max_rdma_read_per_ep_in);
  NOTE(max_rdma_read_per_ep_out);
  NOTE(max_evds);
  NOTE(max_evd_qlen);
  NOTE(max_iov_segments_per_dto);
  NOTE(max_lmrs);
  NOTE(max_lmr_block_size);
  NOTE(max_pzs);
  NOTE(max_message_size);
  NOTE(max_rdma_size);
  NOTE(max_rmrs);
  NOTE(max_srqs);
  NOTE(max_ep_per_srq);
  NOTE(max_recv_per_srq);
  NOTE(max_iov_segments_per_rdma_read);
  NOTE(max_iov_segments_per_rdma_write);
  NOTE(max_rdma_read_in);
  NOTE(max_rdma_read_out);
  NOTE(max_rdma_read_per_ep_in_guaranteed);
  NOTE(max_rdma_read_per_ep_out_guaranteed);
  NOTE(zb_supported);
  NOTE(extension_version);
}

void note_provider(const DAT_PROVIDER_ATTR& attr, const Note& note) {
  const char* section = "provider";
  NOTE(provider_name);
  NOTE(provider_version_major);
  NOTE(provider_version_minor);
  NOTE(dapl_version_major);
  NOTE(dapl_version_minor);
  NOTE(is_thread_safe);
  NOTE(max_private_data_size);
  NOTE(supports_multipath);
  NOTE(optimal_buffer_alignment);
  NOTE(srq_supported);
  NOTE(srq_watermarks_supported);
  NOTE(srq_ep_pz_difference_supported);
  NOTE(srq_info_supported);
  NOTE(ep_recv_info_supported);
  NOTE(lmr_sync_req);
  NOTE(dto_async_return_guaranteed);
  NOTE(rdma_write_for_rdma_read_req);
  NOTE(rdma_read_lmr_rmr_context_exposure);
  NOTE(is_signal_safe);
  NOTE(ha_supported);
}

}  // namespace

std::string status_name(DAT_RETURN status) {
  const char* type = "";
  const char* subtype = "";
  dat_strerror(status, &type, &subtype);
  return fmt::format("{}{}{}", type, *subtype ? "/" : "", subtype);
}

void require(DAT_RETURN status, const char* call) {
  if (status != DAT_SUCCESS) throw Failure(fmt::format("{} returned {}", call, status_name(status)), status);
}

Adapter::Adapter(const std::string& name) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  if (name.size() >= DAT_NAME_MAX_LENGTH)
    throw Failure("the name is longer than 255 bytes; run datinfo to see the names");
  if (const DAT_RETURN status = open_entry(name, &async_evd, &ia))
    throw Failure(fmt::format("{}: {}", status_name(status), guess_cause(status)), status);
  require(dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider),
          "dat_ia_query");
  // The member only repeats dat.conf, for the sake of OFA dapl's registry.
  if (reports("DAT_THREAD_SAFE")) provider.is_thread_safe = DAT_TRUE;
  require(dat_pz_create(ia, &pz), "dat_pz_create");
}

Keys Adapter::register_memory(void* start, size_t length, DAT_MEM_PRIV_FLAGS privileges) const {
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  Keys keys;
  DAT_VLEN size = 0;
  DAT_VADDR address = 0;
  const DAT_RETURN status =
      dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, length, pz, privileges, DAT_VA_TYPE_VA,
                     &lmr, &keys.local, &keys.remote, &size, &address);
  if (const auto limit = locked_memory_limit(); limit && DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES)
    throw Failure(fmt::format("the locked-memory limit of {} KiB is too low to register {} KiB; {}",
                              *limit >> 10, length >> 10, kLockedMemoryRemedy),
                  status);
  require(status, "dat_lmr_create");
  return keys;
}

std::string Adapter::attribute(const char* name) const {
  for (const DAT_NAMED_ATTR& named :
       std::span(provider.provider_specific_attr, provider.num_provider_specific_attr))
    if (named.name && named.value && strcmp(named.name, name) == 0) return named.value;
  return {};
}

void note_path(const Adapter& adapter, const Note& note) {
  note({"path", "address", address_text(adapter.limits.ia_address_ptr)});
  for (const auto& [name, attribute] :
       {std::pair{"chosen", "DAT_AUTO_CHOSEN"}, std::pair{"passed_over", "DAT_AUTO_PASSED_OVER"}})
    if (const std::string value = adapter.attribute(attribute); !value.empty()) note({"path", name, value});
  if (adapter.is_software()) return;
  for (const auto& [name, attribute] :
       {std::pair{"provider", "DAT_IB_PROVIDER_NAME"}, std::pair{"device", "DAT_IB_DEVICE_NAME"},
        std::pair{"port", "DAT_IB_PORT_NUMBER"}, std::pair{"gid", "DAT_IB_GID"},
        std::pair{"mtu", "DAT_IB_TRANSPORT_MTU"}})
    if (const std::string value = adapter.attribute(attribute); !value.empty()) note({"path", name, value});
}

std::string describe_choice(const Outcome& probed) {
  const std::string chosen = probed.value("DAT_AUTO_CHOSEN");
  if (chosen.empty()) return {};
  return fmt::format("auto chose {} and passed over {}", chosen, probed.value("DAT_AUTO_PASSED_OVER"));
}

void probe(const std::string& name, const Note& note) {
  std::vector<char> memory(1 << 20);
  const Adapter adapter(name);
  note_limits(adapter.limits, note);
  note_provider(adapter.provider, note);
  note_named(adapter.limits.transport_attr, adapter.limits.num_transport_attr, note);
  note_named(adapter.limits.vendor_attr, adapter.limits.num_vendor_attr, note);
  note_named(adapter.provider.provider_specific_attr, adapter.provider.num_provider_specific_attr, note);
  adapter.register_memory(memory.data(), memory.size(), DAT_MEM_PRIV_ALL_FLAG);
}

}  // namespace datinfo
