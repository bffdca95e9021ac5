// Prints what a program can observe of a DAT library: the fields of its queries, and the return codes of its
// calls for ordinary, boundary and sloppy arguments. same_as_ofa_dapl.py compares two libraries by it.
//
//   observer ADAPTER FILE
//
// Each line of FILE is "CASE: WHAT = VALUE". A case that crashes or hangs is noted so, and the rest run in a
// new process.
#include <dat2/udat.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
// The extensions rely on the headers above.
#include <dat2/dat_ib_extensions.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace {

using std::to_string;

constexpr DAT_TIMEOUT kEventTimeout = 30'000'000;
constexpr unsigned kCaseSeconds = 60;
constexpr int kAllBits = -1;

struct Case {
  std::string name;
  std::function<void()> run;
};

std::vector<Case> cases;
const Case* running;
FILE* output;

// What every case starts from. A case frees what it adds.
DAT_IA_HANDLE ia;
DAT_PZ_HANDLE zone;
DAT_IA_ATTR limits;
DAT_EVD_HANDLE transfer_evd;
DAT_EVD_HANDLE connection_evd;
DAT_EVD_HANDLE request_evd;
DAT_LMR_HANDLE region;
DAT_LMR_TRIPLET local;
DAT_RMR_TRIPLET remote;
alignas(4096) std::array<char, 8192> memory;

void add(std::string name, std::function<void()> run) { cases.push_back({std::move(name), std::move(run)}); }

void note(const std::string& what, const std::string& value) {
  std::fprintf(output, "%s: %s = %s\n", running->name.c_str(), what.c_str(), value.c_str());
  std::fflush(output);
}

bool note_result(const std::string& call, DAT_RETURN result) {
  const char* type = "unknown";
  const char* subtype = "";
  dat_strerror(result, &type, &subtype);
  const bool lacks_class = result != DAT_SUCCESS && (result & DAT_CLASS_ERROR) == 0;
  note(call, std::string(type) + (DAT_GET_SUBTYPE(result) != 0 ? std::string("/") + subtype : "") +
                 (lacks_class ? "/no-class" : ""));
  return result == DAT_SUCCESS;
}

#define CALL(function, ...) note_result(#function, function(__VA_ARGS__))
#define FIELD(object, field) note(#field, to_string((object).field))
#define SAME(object, field, expected) note(#field, (object).field == (expected) ? "as given" : "another")

void must(DAT_RETURN result) {
  if (result == DAT_SUCCESS) return;
  note_result("set-up", result);
  _exit(1);
}

DAT_EVD_HANDLE make_evd(int flags) {
  DAT_EVD_HANDLE evd = nullptr;
  must(dat_evd_create(ia, 256, nullptr, DAT_EVD_FLAGS(flags), &evd));
  return evd;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  must(dat_evd_wait(evd, kEventTimeout, 1, &event, &more));
  return event;
}

void open_adapter(char* name) {
  DAT_EVD_HANDLE async_evd = nullptr;
  must(dat_ia_open(name, 8, &async_evd, &ia));
  must(dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &limits, 0, nullptr));
  must(dat_pz_create(ia, &zone));
  transfer_evd = make_evd(DAT_EVD_DTO_FLAG);
  connection_evd = make_evd(DAT_EVD_CONNECTION_FLAG);
  request_evd = make_evd(DAT_EVD_CR_FLAG);
  DAT_VLEN size = 0;
  must(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {memory.data()}, memory.size(), zone, DAT_MEM_PRIV_ALL_FLAG,
                      DAT_VA_TYPE_VA, &region, &local.lmr_context, &remote.rmr_context, &size,
                      &local.virtual_address));
  remote.virtual_address = local.virtual_address + 4096;
  local.segment_length = remote.segment_length = 8;
}

// ---- The adapter ----

void note_adapter() {
  note("adapter_name", limits.adapter_name);
  note("vendor_name", limits.vendor_name);
  note("address family", to_string(limits.ia_address_ptr->sa_family));
#define LIMIT(field) FIELD(limits, field)
  LIMIT(hardware_version_major), LIMIT(hardware_version_minor), LIMIT(firmware_version_major);
  LIMIT(firmware_version_minor), LIMIT(max_eps), LIMIT(max_dto_per_ep), LIMIT(max_rdma_read_per_ep_in);
  LIMIT(max_rdma_read_per_ep_out), LIMIT(max_evds), LIMIT(max_evd_qlen), LIMIT(max_iov_segments_per_dto);
  LIMIT(max_lmrs), LIMIT(max_lmr_block_size), LIMIT(max_lmr_virtual_address), LIMIT(max_pzs);
  LIMIT(max_message_size), LIMIT(max_rdma_size), LIMIT(max_rmrs), LIMIT(max_rmr_target_address);
  LIMIT(max_srqs), LIMIT(max_ep_per_srq), LIMIT(max_recv_per_srq), LIMIT(max_iov_segments_per_rdma_read);
  LIMIT(max_iov_segments_per_rdma_write), LIMIT(max_rdma_read_in), LIMIT(max_rdma_read_out);
  LIMIT(max_rdma_read_per_ep_in_guaranteed), LIMIT(max_rdma_read_per_ep_out_guaranteed), LIMIT(zb_supported);
  LIMIT(extension_supported), LIMIT(extension_version), LIMIT(num_transport_attr), LIMIT(num_vendor_attr);
  for (int i = 0; i < limits.num_transport_attr; ++i)
    note(std::string("transport ") + limits.transport_attr[i].name, limits.transport_attr[i].value);
}

void note_provider() {
  DAT_PROVIDER_ATTR provider{};
  must(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
  note("provider_name", provider.provider_name);
#define TRAIT(field) FIELD(provider, field)
  TRAIT(provider_version_major), TRAIT(provider_version_minor), TRAIT(dapl_version_major);
  TRAIT(dapl_version_minor), TRAIT(lmr_mem_types_supported), TRAIT(iov_ownership_on_return);
  TRAIT(dat_qos_supported), TRAIT(completion_flags_supported), TRAIT(is_thread_safe);
  TRAIT(max_private_data_size), TRAIT(supports_multipath), TRAIT(ep_creator), TRAIT(pz_support);
  TRAIT(optimal_buffer_alignment), TRAIT(srq_supported), TRAIT(srq_watermarks_supported);
  TRAIT(srq_ep_pz_difference_supported), TRAIT(srq_info_supported), TRAIT(ep_recv_info_supported);
  TRAIT(lmr_sync_req), TRAIT(dto_async_return_guaranteed), TRAIT(rdma_write_for_rdma_read_req);
  TRAIT(rdma_read_lmr_rmr_context_exposure), TRAIT(rmr_scope_supported), TRAIT(is_signal_safe);
  TRAIT(ha_supported), TRAIT(ha_loadbalancing), TRAIT(num_provider_specific_attr);
  std::string merging;
  for (const auto& row : provider.evd_stream_merging_supported) {
    for (const DAT_BOOLEAN merges : row) merging += to_string(merges);
  }
  note("evd_stream_merging_supported", merging);
  for (int i = 0; i < provider.num_provider_specific_attr; ++i) {
    const DAT_NAMED_ATTR& named = provider.provider_specific_attr[i];
    note(named.name, named.value + (" at " + to_string(i)));
  }
}

void add_adapter_cases() {
  add("adapter", note_adapter);
  add("provider", note_provider);
  add("adapter, all mask bits", [] {
    DAT_IA_ATTR adapter{};
    DAT_PROVIDER_ATTR provider{};
    CALL(dat_ia_query, ia, nullptr, ~DAT_IA_ATTR_MASK{0}, &adapter, ~DAT_PROVIDER_ATTR_MASK{0}, &provider);
  });
  add("adapter, a mask and no output", [] {
    DAT_EVD_HANDLE async_evd = nullptr;
    CALL(dat_ia_query, ia, &async_evd, DAT_IA_FIELD_ALL, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr);
  });
  add("adapter, an output and no mask", [] {
    DAT_IA_ATTR adapter{};
    DAT_PROVIDER_ATTR provider{};
    CALL(dat_ia_query, ia, nullptr, 0, &adapter, 0, &provider);
    note("filled", to_string(adapter.max_eps != 0) + to_string(provider.max_private_data_size != 0));
  });
  add("adapter in use", [] {
    CALL(dat_ia_close, ia, DAT_CLOSE_GRACEFUL_FLAG);
    _exit(0);  // OFA dapl has half closed it
  });
  add("queries of all mask bits", [] {
    DAT_PZ_PARAM of_zone{};
    DAT_EVD_PARAM of_evd{};
    DAT_LMR_PARAM of_region{};
    CALL(dat_pz_query, zone, DAT_PZ_PARAM_MASK(kAllBits), &of_zone);
    CALL(dat_evd_query, transfer_evd, DAT_EVD_PARAM_MASK(kAllBits), &of_evd);
    CALL(dat_lmr_query, region, DAT_LMR_PARAM_MASK(kAllBits), &of_region);
  });
  add("handles", [] {
    for (const auto& [name, handle] :
         {std::pair{"adapter", ia}, {"zone", zone}, {"evd", transfer_evd}, {"region", region}}) {
      DAT_HANDLE_TYPE type{};
      DAT_CONTEXT context{};
      note_result(name + std::string(" type"), dat_get_handle_type(handle, &type));
      note_result(name + std::string(" set"), dat_set_consumer_context(handle, {.as_64 = 7}));
      note_result(name + std::string(" get"), dat_get_consumer_context(handle, &context));
      note(name, to_string(type) + ' ' + to_string(context.as_64));
    }
    DAT_PZ_PARAM parameters{};
    if (CALL(dat_pz_query, zone, DAT_PZ_FIELD_ALL, &parameters)) SAME(parameters, ia_handle, ia);
    CALL(dat_pz_free, zone);
  });
}

// ---- EVDs and CNOs ----

void note_evd(DAT_COUNT length, int flags) {
  DAT_EVD_HANDLE evd = nullptr;
  if (!CALL(dat_evd_create, ia, length, nullptr, DAT_EVD_FLAGS(flags), &evd)) return;
  DAT_EVD_PARAM parameters{};
  if (CALL(dat_evd_query, evd, DAT_EVD_FIELD_ALL, &parameters)) {
    FIELD(parameters, evd_state), FIELD(parameters, evd_flags), SAME(parameters, ia_handle, ia);
    SAME(parameters, cno_handle, nullptr);
    note("long enough", to_string(parameters.evd_qlen >= length));
  }
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  CALL(dat_evd_dequeue, evd, &event);
  CALL(dat_evd_wait, evd, 0, 1, &event, &more);
  CALL(dat_evd_free, evd);
}

void add_event_cases() {
  for (const DAT_COUNT length : {-1, 0, 1, 7, 4096, INT32_MAX})
    add("evd of length " + to_string(length), [=] { note_evd(length, DAT_EVD_DTO_FLAG); });
  for (const int flags : {0, 0x1, 0x10, 0x20, 0x40, 0x50, 0x60, 0x80, 0xa0, 0x100, 0x1f0, 0x1f1, 0x1020})
    add("evd with flags " + to_string(flags), [=] { note_evd(16, flags); });
  for (const int flags : {DAT_EVD_SOFTWARE_FLAG, DAT_EVD_DTO_FLAG}) {
    add("evd calls with flags " + to_string(flags), [=] {
      DAT_EVD_HANDLE evd = make_evd(flags);
      DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
      DAT_COUNT more = 0;
      for (const DAT_COUNT threshold : {-1, 0, 2, 100'000})
        note_result("wait for " + to_string(threshold), dat_evd_wait(evd, 1, threshold, &event, &more));
      CALL(dat_evd_disable, evd), CALL(dat_evd_enable, evd), CALL(dat_evd_set_unwaitable, evd);
      note_result("wait while unwaitable", dat_evd_wait(evd, 1, 1, &event, &more));
      CALL(dat_evd_clear_unwaitable, evd);
      event = {.event_number = DAT_SOFTWARE_EVENT};
      if (CALL(dat_evd_post_se, evd, &event) && CALL(dat_evd_dequeue, evd, &event))
        FIELD(event, event_number);
      CALL(dat_evd_free, evd);
    });
  }
  // OFA dapl hangs when it resizes an EVD for transfers, and crashes later if it refuses to.
  add("evd resize", [] {
    CALL(dat_evd_resize, make_evd(DAT_EVD_SOFTWARE_FLAG), 512);
    _exit(0);
  });
  add("cno", [] {
    DAT_CNO_HANDLE cno = nullptr;
    if (!CALL(dat_cno_create, ia, {}, &cno)) return;
    DAT_EVD_HANDLE evd = make_evd(DAT_EVD_DTO_FLAG);
    DAT_EVD_HANDLE triggered = nullptr;
    DAT_CNO_PARAM parameters{};
    if (CALL(dat_cno_query, cno, DAT_CNO_FIELD_ALL, &parameters))
      SAME(parameters, ia_handle, ia), FIELD(parameters, proxy_type);
    CALL(dat_evd_modify_cno, evd, cno), CALL(dat_cno_wait, cno, 1, &triggered),
        CALL(dat_cno_modify_agent, cno, {});
    note_result("free in use", dat_cno_free(cno));
    CALL(dat_evd_free, evd), CALL(dat_cno_free, cno);
  });
}

// ---- Memory ----

void note_region(int type, DAT_VLEN length, int privileges, int addressing = DAT_VA_TYPE_VA) {
  const DAT_REGION_DESCRIPTION description{type == DAT_MEM_TYPE_LMR ? region : &memory[1]};
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_CONTEXT remote_key = 0;
  DAT_VLEN size = 0;
  DAT_VADDR address = 0;
  if (!CALL(dat_lmr_create, ia, DAT_MEM_TYPE(type), description, length, zone, DAT_MEM_PRIV_FLAGS(privileges),
            DAT_VA_TYPE(addressing), &lmr, &local_key, &remote_key, &size, &address))
    return;
  note("range", to_string(address - local.virtual_address) + '+' + to_string(size));
  DAT_LMR_PARAM parameters{};
  if (CALL(dat_lmr_query, lmr, DAT_LMR_FIELD_ALL, &parameters)) {
    FIELD(parameters, mem_type), FIELD(parameters, length), FIELD(parameters, mem_priv),
        FIELD(parameters, va_type);
    SAME(parameters, ia_handle, ia), SAME(parameters, pz_handle, zone),
        SAME(parameters, lmr_context, local_key);
    SAME(parameters, rmr_context, remote_key), SAME(parameters, registered_size, size);
    SAME(parameters, registered_address, address), SAME(parameters, region_desc.for_va, description.for_va);
  }
  CALL(dat_lmr_free, lmr);
}

void add_memory_cases() {
  for (const DAT_VLEN length : {0, 1, 4097})
    add("region of length " + to_string(length),
        [=] { note_region(DAT_MEM_TYPE_VIRTUAL, length, DAT_MEM_PRIV_ALL_FLAG); });
  for (const int privileges : {0, 0x1, 0x2, 0x10, 0x11, 0x20, 0x30, 0x40, 0x73, 0xffff})
    add("region with privileges " + to_string(privileges),
        [=] { note_region(DAT_MEM_TYPE_VIRTUAL, 64, privileges); });
  for (const int type : {1, 3})
    add("region of type " + to_string(type), [=] { note_region(type, 64, DAT_MEM_PRIV_ALL_FLAG); });
  for (const int addressing : {1, 9}) {
    add("region with addressing " + to_string(addressing),
        [=] { note_region(DAT_MEM_TYPE_VIRTUAL, 64, DAT_MEM_PRIV_ALL_FLAG, addressing); });
  }
  add("region with no outputs", [] {
    DAT_LMR_HANDLE lmr = nullptr;
    if (CALL(dat_lmr_create, ia, DAT_MEM_TYPE_VIRTUAL, {memory.data()}, 64, zone, DAT_MEM_PRIV_ALL_FLAG,
             DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr))
      CALL(dat_lmr_free, lmr);
  });
  add("sync",
      [] { CALL(dat_lmr_sync_rdma_read, ia, &local, 1), CALL(dat_lmr_sync_rdma_write, ia, &local, 1); });
  add("window", [] {
    DAT_RMR_HANDLE rmr = nullptr;
    if (CALL(dat_rmr_create, zone, &rmr)) CALL(dat_rmr_free, rmr);
  });
  for (DAT_SRQ_ATTR wanted : {DAT_SRQ_ATTR{16, 1, 0},
                              {0, 1, 0},
                              {-1, 1, 0},
                              {16, 0, 0},
                              {16, 27, 0},
                              {16, 1000, 0},
                              {16, 1, 8},
                              {16, 1, 99},
                              {16, 1, -1}}) {
    add("srq " + to_string(wanted.max_recv_dtos) + ' ' + to_string(wanted.max_recv_iov) + ' ' +
            to_string(wanted.low_watermark),
        [wanted]() mutable {
          DAT_SRQ_HANDLE srq = nullptr;
          if (!CALL(dat_srq_create, ia, zone, &wanted, &srq)) return;
          CALL(dat_srq_post_recv, srq, 1, &local, {});
          DAT_SRQ_PARAM parameters{};
          if (CALL(dat_srq_query, srq, DAT_SRQ_FIELD_ALL, &parameters)) {
            FIELD(parameters, srq_state), FIELD(parameters, max_recv_dtos), FIELD(parameters, max_recv_iov);
            FIELD(parameters, low_watermark), FIELD(parameters, available_dto_count);
            FIELD(parameters, outstanding_dto_count), SAME(parameters, ia_handle, ia),
                SAME(parameters, pz_handle, zone);
          }
          CALL(dat_srq_set_lw, srq, 0), CALL(dat_srq_resize, srq, 32), CALL(dat_srq_free, srq);
        });
  }
}

// ---- Endpoints ----

constexpr DAT_EP_ATTR kOrdinary{
    DAT_SERVICE_TYPE_RC, 4096, 4096, DAT_QOS_BEST_EFFORT, {}, {}, 16, 16, 4, 4, 4, 4};

// Each is 32 bits wide. The values are ordinary ones, those at the limits of the lab's device, and garbage.
struct AttributeField {
  const char* name;
  size_t offset;
  std::vector<int32_t> values;
};

std::vector<AttributeField> attribute_fields() {
#define ATTRIBUTE(field, ...)                             \
  {                                                       \
#field, offsetof(DAT_EP_ATTR, field), { __VA_ARGS__ } \
  }
  return {ATTRIBUTE(service_type, 0, 1, 77),
          ATTRIBUTE(max_message_size, 0, 1, 1 << 23, (1 << 23) + 1, -1),
          ATTRIBUTE(max_rdma_size, 0, 1, 1 << 23, (1 << 23) + 1, -1),
          ATTRIBUTE(qos, 0, 1, 8, 0x4000),
          ATTRIBUTE(recv_completion_flags, 0, 1, 2, 4, 8, 0x10, 0x4000),
          ATTRIBUTE(request_completion_flags, 0, 1, 2, 4, 8, 0x10, 0x4000, -1),
          ATTRIBUTE(max_recv_dtos, 1, 0, 500, -1, INT32_MAX),
          ATTRIBUTE(max_request_dtos, 1, 0, 500, -1, INT32_MAX),
          ATTRIBUTE(max_recv_iov, 0, 1, 32, 33, -1),
          ATTRIBUTE(max_request_iov, 0, 1, 32, 33, -1),
          ATTRIBUTE(max_rdma_read_in, 0, 1, 128, 129, -1),
          ATTRIBUTE(max_rdma_read_out, 0, 1, 128, 129, -1),
          ATTRIBUTE(srq_soft_hw, 0, 5, -1, -7),
          ATTRIBUTE(max_rdma_read_iov, 0, 1, 32, 1000, -5),
          ATTRIBUTE(max_rdma_write_iov, 0, 1, 32, 1000, -5),
          ATTRIBUTE(ep_transport_specific_count, 0, 3),
          ATTRIBUTE(ep_provider_specific_count, 0, 3)};
}

void set_attribute(DAT_EP_ATTR& attributes, const AttributeField& field, int32_t value) {
  std::memcpy(reinterpret_cast<char*>(&attributes) + field.offset, &value, sizeof value);
}

void note_endpoint(DAT_EP_HANDLE ep) {
  DAT_EP_PARAM parameters{};
  if (!CALL(dat_ep_query, ep, DAT_EP_FIELD_ALL, &parameters)) return;
  FIELD(parameters, ep_state), FIELD(parameters, comm.domain), FIELD(parameters, comm.type);
  FIELD(parameters, comm.protocol), SAME(parameters, ia_handle, ia), SAME(parameters, pz_handle, zone);
  SAME(parameters, recv_evd_handle, transfer_evd), SAME(parameters, request_evd_handle, transfer_evd);
  SAME(parameters, connect_evd_handle, connection_evd), SAME(parameters, srq_handle, nullptr);
  note("has addresses", to_string(parameters.local_ia_address_ptr != nullptr) +
                            to_string(parameters.remote_ia_address_ptr != nullptr));
  note("has ports", to_string(parameters.local_port_qual != 0) + to_string(parameters.remote_port_qual != 0));
  for (const AttributeField& field : attribute_fields()) {
    int32_t value = 0;
    std::memcpy(&value, reinterpret_cast<const char*>(&parameters.ep_attr) + field.offset, sizeof value);
    note(field.name, to_string(value));
  }
}

DAT_EP_HANDLE make_endpoint(const DAT_EP_ATTR* attributes = &kOrdinary) {
  DAT_EP_HANDLE ep = nullptr;
  must(dat_ep_create(ia, zone, transfer_evd, transfer_evd, connection_evd, attributes, &ep));
  return ep;
}

void add_creation(const std::string& name, const DAT_EP_ATTR& attributes) {
  add("endpoint with" + name, [=] {
    DAT_EP_HANDLE ep = nullptr;
    if (CALL(dat_ep_create, ia, zone, transfer_evd, transfer_evd, connection_evd, &attributes, &ep))
      must(dat_ep_free(ep));
  });
}

void add_endpoint_cases() {
  const std::vector<AttributeField> fields = attribute_fields();
  for (const AttributeField& field : fields) {
    for (const int32_t value : field.values) {
      DAT_EP_ATTR attributes = kOrdinary;
      set_attribute(attributes, field, value);
      add_creation(std::string(" ") + field.name + ' ' + to_string(value), attributes);
    }
  }
  std::minstd_rand random(1);
  for (int i = 0; i < 60; ++i) {
    DAT_EP_ATTR attributes = kOrdinary;
    std::string name = " mix " + to_string(i) + " of";
    for (int changes = 0; changes < 3; ++changes) {
      const AttributeField& field = fields[random() % fields.size()];
      const int32_t value = field.values[random() % field.values.size()];
      set_attribute(attributes, field, value);
      name += std::string(" ") + field.name + ' ' + to_string(value);
    }
    add_creation(name, attributes);
  }
  for (int missing = 1; missing < 16; ++missing) {
    add("endpoint without handles " + to_string(missing), [=] {
      const auto unless = [=](int bit, DAT_HANDLE handle) { return (missing & bit) != 0 ? nullptr : handle; };
      DAT_EP_HANDLE ep = nullptr;
      if (CALL(dat_ep_create, ia, unless(1, zone), unless(2, transfer_evd), unless(4, transfer_evd),
               unless(8, connection_evd), nullptr, &ep))
        CALL(dat_ep_free, ep);
    });
  }
  for (const DAT_EP_ATTR* attributes : {&kOrdinary, static_cast<const DAT_EP_ATTR*>(nullptr)}) {
    add(attributes != nullptr ? "ordinary endpoint" : "default endpoint", [=] {
      DAT_EP_HANDLE ep = make_endpoint(attributes);
      note_endpoint(ep);
      CALL(dat_ep_free, ep);
    });
  }
  const auto unconnected = [](const char* name, DAT_RETURN (*call)(DAT_EP_HANDLE)) {
    add(std::string("unconnected ") + name, [=] {
      DAT_EP_HANDLE ep = make_endpoint();
      note_result("result", call(ep));
      CALL(dat_ep_free, ep);
    });
  };
  unconnected("reset", dat_ep_reset);
  unconnected("disconnect", [](DAT_EP_HANDLE ep) { return dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG); });
  unconnected("send", [](DAT_EP_HANDLE ep) { return dat_ep_post_send(ep, 1, &local, {}, {}); });
  unconnected("write",
              [](DAT_EP_HANDLE ep) { return dat_ep_post_rdma_write(ep, 1, &local, {}, &remote, {}); });
  unconnected("status", [](DAT_EP_HANDLE ep) { return dat_ep_get_status(ep, nullptr, nullptr, nullptr); });
  unconnected("receive count", [](DAT_EP_HANDLE ep) {
    DAT_COUNT count = 0;
    return dat_ep_recv_query(ep, &count, &count);
  });
  unconnected("watermark", [](DAT_EP_HANDLE ep) { return dat_ep_set_watermark(ep, 4, 8); });
  unconnected("query of all mask bits", [](DAT_EP_HANDLE ep) {
    DAT_EP_PARAM parameters{};
    return dat_ep_query(ep, ~DAT_EP_PARAM_MASK{0}, &parameters);
  });
  // OFA dapl crashes on a change of the transfer EVDs or the queues, and when it frees a modified endpoint.
  for (const int bit : {0, 1, 2, 3, 6, 7, 10, 11, 12, 13, 15, 17, 22, 24, 25, 27, 31}) {
    add("modify of bit " + to_string(bit), [=] {
      DAT_EP_HANDLE ep = make_endpoint();
      DAT_EP_PARAM parameters{};
      must(dat_ep_query(ep, DAT_EP_FIELD_ALL, &parameters));
      CALL(dat_ep_modify, ep, DAT_EP_PARAM_MASK{1} << bit, &parameters);
    });
  }
}

// ---- Connections ----

// These cases leave events behind, so each ends its process.
struct ConnectedPair {
  explicit ConnectedPair(DAT_COUNT data_size = 0, DAT_TIMEOUT timeout = kEventTimeout, int qos = 0,
                         int flags = 0) {
    DAT_CONN_QUAL qualifier = 20'000 + (running - cases.data());
    DAT_PSP_HANDLE psp = nullptr;
    must(dat_psp_create(ia, qualifier, request_evd, DAT_PSP_CONSUMER_FLAG, &psp));
    if (!CALL(dat_ep_connect, active, limits.ia_address_ptr, qualifier, timeout, data_size, memory.data(),
              DAT_QOS(qos), DAT_CONNECT_FLAGS(flags)))
      _exit(0);
    const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_event(request_evd).event_data.cr_arrival_event_data;
    SAME(arrival, conn_qual, qualifier), SAME(arrival, sp_handle.psp_handle, psp);
    DAT_CR_PARAM request{};
    if (CALL(dat_cr_query, arrival.cr_handle, DAT_CR_FIELD_ALL, &request)) {
      FIELD(request, private_data_size), FIELD(request, remote_ia_address_ptr->sa_family);
      SAME(request, local_ep_handle, nullptr);
      note("request has a port", to_string(request.remote_port_qual != 0));
    }
    if (!CALL(dat_cr_accept, arrival.cr_handle, passive, data_size, memory.data())) _exit(0);
    for (int i = 0; i < 2; ++i) {
      const DAT_EVENT event = next_event(connection_evd);
      const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
      const std::string side = data.ep_handle == active ? "active" : "passive";
      note(side + " event", to_string(event.event_number));
      note(side + " private_data_size", to_string(data.private_data_size));
    }
  }
  ~ConnectedPair() { _exit(0); }

  DAT_EP_HANDLE active = make_endpoint();
  DAT_EP_HANDLE passive = make_endpoint();
};

// Reads completions up to that of a last, plain write.
void note_completions(const ConnectedPair& pair, const std::string& label, bool awaits_receive) {
  must(dat_ep_post_rdma_write(pair.active, 1, &local, {.as_64 = 3}, &remote, {}));
  for (bool written = false; !written || awaits_receive;) {
    const DAT_EVENT event = next_event(transfer_evd);
    const DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    written = written || data.user_cookie.as_64 == 3;
    awaits_receive = awaits_receive && data.user_cookie.as_64 != 2;
    if (data.user_cookie.as_64 == 3) continue;
    note(label + (data.user_cookie.as_64 == 2 ? " receive" : " request"),
         "event " + to_string(event.event_number) + ", status " + to_string(data.status) + ", length " +
             to_string(data.transfered_length));
  }
}

void note_posts() {
  const ConnectedPair pair;
  for (const int flags : {0, 1, 2, 4, 8, 0x10, 0x20, 0x4000}) {
    const auto given = DAT_COMPLETION_FLAGS(flags);
    const std::string label = "with flags " + to_string(flags);
    if (!note_result("receive " + label, dat_ep_post_recv(pair.passive, 1, &local, {.as_64 = 2}, given)))
      must(dat_ep_post_recv(pair.passive, 1, &local, {.as_64 = 2}, {}));
    if (!note_result("send " + label, dat_ep_post_send(pair.active, 1, &local, {.as_64 = 1}, given)))
      must(dat_ep_post_send(pair.active, 1, &local, {.as_64 = 1}, {}));
    note_completions(pair, "message " + label, true);
    note_result("write " + label,
                dat_ep_post_rdma_write(pair.active, 1, &local, {.as_64 = 1}, &remote, given));
    note_completions(pair, "write " + label, false);
    note_result("read " + label, dat_ep_post_rdma_read(pair.active, 1, &local, {.as_64 = 1}, &remote, given));
    note_completions(pair, "read " + label, false);
  }
  std::vector<DAT_LMR_TRIPLET> segments(40, local);
  segments[1].segment_length = 0;
  for (const DAT_COUNT count : {0, 2, 4, 5, 40}) {
    const std::string label = "write of " + to_string(count) + " segments";
    note_result(label,
                dat_ep_post_rdma_write(pair.active, count, segments.data(), {.as_64 = 1}, &remote, {}));
    note_completions(pair, label, false);
  }
}

void add_connection_cases() {
  for (const DAT_CONN_QUAL base : {1ULL, 30'000ULL, 65'533ULL, 70'000ULL, 1ULL << 40 | 29'000}) {
    for (const int flags : {0, 1, 2}) {
      const DAT_CONN_QUAL qualifier = base + flags;  // OFA dapl frees a qualifier only later
      add("service point " + to_string(qualifier) + " with flags " + to_string(flags), [=] {
        DAT_PSP_HANDLE psp = nullptr;
        DAT_PSP_HANDLE second = nullptr;
        if (!CALL(dat_psp_create, ia, qualifier, request_evd, DAT_PSP_FLAGS(flags), &psp)) return;
        note_result("again", dat_psp_create(ia, qualifier, request_evd, DAT_PSP_FLAGS(flags), &second));
        DAT_PSP_PARAM parameters{};
        if (CALL(dat_psp_query, psp, DAT_PSP_FIELD_ALL, &parameters)) {
          FIELD(parameters, conn_qual), FIELD(parameters, psp_flags), SAME(parameters, ia_handle, ia);
          SAME(parameters, evd_handle, request_evd);
        }
        CALL(dat_psp_free, psp);
      });
    }
  }
  add("service point of any qualifier", [] {
    DAT_PSP_HANDLE psp = nullptr;
    DAT_CONN_QUAL qualifier = 0;
    if (CALL(dat_psp_create_any, ia, &qualifier, request_evd, DAT_PSP_CONSUMER_FLAG, &psp))
      CALL(dat_psp_free, psp);
    CALL(dat_psp_create, ia, 31'000, transfer_evd, DAT_PSP_CONSUMER_FLAG, &psp);
  });
  add("reserved service point", [] {
    DAT_EP_HANDLE ep = make_endpoint();
    DAT_RSP_HANDLE rsp = nullptr;
    DAT_RSP_PARAM parameters{};
    if (CALL(dat_rsp_create, ia, 31'001, ep, request_evd, &rsp) &&
        CALL(dat_rsp_query, rsp, DAT_RSP_FIELD_ALL, &parameters)) {
      FIELD(parameters, conn_qual), SAME(parameters, ia_handle, ia),
          SAME(parameters, evd_handle, request_evd);
      SAME(parameters, ep_handle, ep), CALL(dat_rsp_free, rsp);
    }
    CALL(dat_ep_free, ep);
  });
  for (const DAT_COUNT size : {1, 56})
    add("connect with data " + to_string(size), [=] { ConnectedPair{size}; });
  add("connect with no time", [] { ConnectedPair{0, 0}; });
  add("connect with a quality of service", [] { ConnectedPair{0, kEventTimeout, DAT_QOS_LOW_LATENCY}; });
  add("connect with flags", [] { ConnectedPair{0, kEventTimeout, 0, 1}; });
  add("connect with garbage flags", [] { ConnectedPair{0, kEventTimeout, 0, 0x4000}; });
  add("connect and post", note_posts);
  for (const int flags : {0, 1, 7}) {
    add("connect and disconnect with flags " + to_string(flags), [=] {
      const ConnectedPair pair;
      if (flags == 0) note_endpoint(pair.active);
      if (flags == 1) note_endpoint(pair.passive);
      note_result("reset while connected", dat_ep_reset(pair.active));
      if (!CALL(dat_ep_disconnect, pair.active, DAT_CLOSE_FLAGS(flags))) return;
      for (int i = 0; i < 2; ++i)
        note("closing event " + to_string(i), to_string(next_event(connection_evd).event_number));
      note_result("second disconnect", dat_ep_disconnect(pair.active, DAT_CLOSE_ABRUPT_FLAG));
      note_result("late receive", dat_ep_post_recv(pair.passive, 1, &local, {}, {}));
      CALL(dat_ep_reset, pair.active), CALL(dat_ep_free, pair.active);
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 || (output = std::fopen(argv[2], "ae")) == nullptr) {
    std::fputs("usage: observer ADAPTER FILE\n", stderr);
    return 2;
  }
  add_adapter_cases();
  add_event_cases();
  add_memory_cases();
  add_endpoint_cases();
  add_connection_cases();

  void* const shared =
      mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return 1;
  for (size_t& current = *static_cast<size_t*>(shared); current < cases.size(); ++current) {
    const pid_t child = fork();
    if (child == 0) {
      running = &cases[current];
      open_adapter(argv[1]);
      for (; current < cases.size(); ++current) {
        alarm(kCaseSeconds);
        running = &cases[current];
        running->run();
      }
      _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) return 1;
    if (!WIFSIGNALED(status)) continue;
    running = &cases[current];
    note("process", WTERMSIG(status) == SIGALRM ? "hangs" : "crashes");
  }
}
