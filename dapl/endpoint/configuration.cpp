#include "dapl/endpoint/configuration.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "dapl/adapter/adapter.h"
#include "dapl/object/arguments.h"

namespace dapl {
namespace {

constexpr DAT_COUNT kDefaultDepth = 16;
constexpr DAT_COUNT kDefaultSegments = 4;
constexpr DAT_COUNT kDefaultReads = 4;

// OFA dapl refuses these, and ignores the other fields that cannot change.
constexpr DAT_EP_PARAM_MASK kFixedFields = DAT_EP_FIELD_IA_HANDLE | DAT_EP_FIELD_EP_STATE |
                                           DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR | DAT_EP_FIELD_LOCAL_PORT_QUAL |
                                           DAT_EP_FIELD_REMOTE_IA_ADDRESS_PTR | DAT_EP_FIELD_REMOTE_PORT_QUAL;

// C lets a consumer store any number in an enumeration, and C++ does not let us load it as one.
template <class Enumeration>
uint32_t number_in(const Enumeration& field) {
  uint32_t number = 0;
  static_assert(sizeof number == sizeof field);
  std::memcpy(&number, &field, sizeof number);
  return number;
}

bool is_datagram(const DAT_EP_ATTR& attributes) {
  return number_in(attributes.service_type) == DAT_IB_SERVICE_TYPE_UD;
}

DAT_EP_ATTR default_attributes(const DAT_IA_ATTR& limits) {
  return {.service_type = DAT_SERVICE_TYPE_RC,
          .max_message_size = limits.max_message_size,
          .max_rdma_size = limits.max_rdma_size,
          .qos = DAT_QOS_BEST_EFFORT,
          .recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
          .request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
          .max_recv_dtos = std::min(kDefaultDepth, limits.max_dto_per_ep),
          .max_request_dtos = std::min(kDefaultDepth, limits.max_dto_per_ep),
          .max_recv_iov = std::min(kDefaultSegments, limits.max_iov_segments_per_dto),
          .max_request_iov = std::min(kDefaultSegments, limits.max_iov_segments_per_dto),
          .max_rdma_read_in = std::min(kDefaultReads, limits.max_rdma_read_per_ep_in),
          .max_rdma_read_out = std::min(kDefaultReads, limits.max_rdma_read_per_ep_out),
          .srq_soft_hw = DAT_HW_DEFAULT,
          .max_rdma_read_iov = std::min(kDefaultSegments, limits.max_iov_segments_per_rdma_read),
          .max_rdma_write_iov = std::min(kDefaultSegments, limits.max_iov_segments_per_rdma_write)};
}

// Refuses what OFA dapl refuses. Programs leave garbage in the fields that it never reads, so those are
// mended.
DAT_EP_ATTR accepted_attributes(const Adapter& adapter, DAT_EP_ATTR wanted, int position) {
  const DAT_IA_ATTR& limits = adapter.limits();
  const auto up_to = [&](const char* field, int64_t value, int64_t limit) {
    if (value >= 0 && value <= limit) return;
    throw Error(invalid_argument(position),
                "%s: the endpoint attribute %s is %" PRId64 ", and must be from 0 to %" PRId64,
                adapter.name(), field, value, limit);
  };
  if (is_datagram(wanted)) {
    if (!adapter.manager().info().datagrams) {
      throw Error(kNotSupported,
                  "%s has no datagram endpoints; they need socket CM or UD CM, and a device with UD",
                  adapter.name());
    }
    const DeviceInfo& device = adapter.device().info();
    up_to("max_message_size", wanted.max_message_size, device.datagram_size);
    up_to("max_recv_dtos", wanted.max_recv_dtos, std::min(limits.max_dto_per_ep, device.datagram_depth));
  } else {
    wanted.service_type = DAT_SERVICE_TYPE_RC;
    up_to("max_message_size", wanted.max_message_size, limits.max_message_size);
    up_to("max_rdma_size", wanted.max_rdma_size, limits.max_rdma_size);
    up_to("max_recv_dtos", wanted.max_recv_dtos, limits.max_dto_per_ep);
  }
  up_to("max_request_dtos", wanted.max_request_dtos, limits.max_dto_per_ep);
  up_to("max_recv_iov", wanted.max_recv_iov, limits.max_iov_segments_per_dto);
  up_to("max_request_iov", wanted.max_request_iov, limits.max_iov_segments_per_dto);
  if (wanted.max_rdma_read_in < 0) wanted.max_rdma_read_in = limits.max_rdma_read_per_ep_in;
  if (wanted.max_rdma_read_out < 0) wanted.max_rdma_read_out = limits.max_rdma_read_per_ep_out;
  up_to("max_rdma_read_in", wanted.max_rdma_read_in, limits.max_rdma_read_per_ep_in);
  up_to("max_rdma_read_out", wanted.max_rdma_read_out, limits.max_rdma_read_per_ep_out);
  if ((number_in(wanted.recv_completion_flags) & DAT_COMPLETION_SUPPRESS_FLAG) != 0) {
    throw Error(invalid_argument(position),
                "%s: the endpoint attribute recv_completion_flags is %#x, and must not have "
                "DAT_COMPLETION_SUPPRESS_FLAG",
                adapter.name(), number_in(wanted.recv_completion_flags));
  }

  wanted.max_rdma_read_iov = std::clamp(wanted.max_rdma_read_iov, 0, limits.max_iov_segments_per_rdma_read);
  wanted.max_rdma_write_iov =
      std::clamp(wanted.max_rdma_write_iov, 0, limits.max_iov_segments_per_rdma_write);
  for (DAT_COMPLETION_FLAGS* flags : {&wanted.recv_completion_flags, &wanted.request_completion_flags})
    *flags = static_cast<DAT_COMPLETION_FLAGS>(number_in(*flags) & kCompletionFlags);
  return wanted;
}

void require_depth_to_match(const Adapter& adapter, const char* field, DAT_COUNT depth, DAT_EVD_HANDLE evd,
                            int position) {
  if ((evd != DAT_HANDLE_NULL) == (depth > 0)) return;
  throw Error(invalid_argument(position), "%s: the endpoint attribute %s is %d, and must be %s",
              adapter.name(), field, depth,
              depth > 0 ? "0 where that queue has no EVD" : "at least 1 where that queue has an EVD");
}

Evd* get_receive_evd(Adapter& adapter, DAT_EVD_HANDLE handle) {
  return Evd::get(adapter, handle, DAT_EVD_DTO_FLAG, DAT_INVALID_HANDLE_EVD_RECV);
}

Evd* get_request_evd(Adapter& adapter, DAT_EVD_HANDLE handle) {
  return Evd::get(adapter, handle, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, DAT_INVALID_HANDLE_EVD_REQUEST);
}

Evd* get_connection_evd(Adapter& adapter, DAT_EVD_HANDLE handle) {
  return Evd::get(adapter, handle, DAT_EVD_CONNECTION_FLAG, DAT_INVALID_HANDLE_EVD_CONN);
}

void require_srq_fits(const Configuration& configuration) {
  if (!configuration.srq) return;
  require(configuration.zone.get() == &configuration.srq->zone(),
          failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ));
  require(static_cast<bool>(configuration.receive_evd),
          failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_RECV));
}

}  // namespace

Configuration Configuration::make(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, Srq* srq,
                                  const DAT_EP_ATTR* attributes, int position) {
  Configuration made{adapter.get_unless_null<Zone>(zone),
                     get_receive_evd(adapter, receive_evd),
                     get_request_evd(adapter, request_evd),
                     get_connection_evd(adapter, connection_evd),
                     srq,
                     default_attributes(adapter.limits())};
  require_srq_fits(made);
  if (attributes == nullptr) return made;

  made.attributes = *attributes;
  // No named attribute of an endpoint is defined, and the lists are the consumer's memory.
  made.attributes.ep_transport_specific_count = made.attributes.ep_provider_specific_count = 0;
  made.attributes.ep_transport_specific = made.attributes.ep_provider_specific = nullptr;
  if (srq != nullptr) made.attributes.max_recv_dtos = made.attributes.max_recv_iov = 0;
  made.attributes = accepted_attributes(adapter, made.attributes, position);
  require_depth_to_match(adapter, "max_request_dtos", attributes->max_request_dtos, request_evd, position);
  if (srq == nullptr)
    require_depth_to_match(adapter, "max_recv_dtos", attributes->max_recv_dtos, receive_evd, position);
  return made;
}

Configuration Configuration::modified(Adapter& adapter, DAT_EP_PARAM_MASK mask,
                                      const DAT_EP_PARAM& changes) const {
  require_argument((mask & kFixedFields) == 0, 2);
  Configuration next = *this;
  const auto chosen = [mask](DAT_EP_PARAM_MASK field) { return (mask & field) != 0; };
  if (chosen(DAT_EP_FIELD_PZ_HANDLE)) next.zone = adapter.get_unless_null<Zone>(changes.pz_handle);
  if (chosen(DAT_EP_FIELD_RECV_EVD_HANDLE))
    next.receive_evd = get_receive_evd(adapter, changes.recv_evd_handle);
  if (chosen(DAT_EP_FIELD_REQUEST_EVD_HANDLE))
    next.request_evd = get_request_evd(adapter, changes.request_evd_handle);
  if (chosen(DAT_EP_FIELD_CONNECT_EVD_HANDLE)) {
    next.connection_evd = get_connection_evd(adapter, changes.connect_evd_handle);
  }
  require_srq_fits(next);

  const auto adopt = [&](DAT_EP_PARAM_MASK field, auto member) {
    if (chosen(field)) next.attributes.*member = changes.ep_attr.*member;
  };
  adopt(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, &DAT_EP_ATTR::service_type);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &DAT_EP_ATTR::max_message_size);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &DAT_EP_ATTR::max_rdma_size);
  adopt(DAT_EP_FIELD_EP_ATTR_QOS, &DAT_EP_ATTR::qos);
  adopt(DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &DAT_EP_ATTR::recv_completion_flags);
  adopt(DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, &DAT_EP_ATTR::request_completion_flags);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &DAT_EP_ATTR::max_recv_dtos);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &DAT_EP_ATTR::max_request_dtos);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &DAT_EP_ATTR::max_recv_iov);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, &DAT_EP_ATTR::max_request_iov);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &DAT_EP_ATTR::max_rdma_read_in);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &DAT_EP_ATTR::max_rdma_read_out);
  adopt(DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &DAT_EP_ATTR::srq_soft_hw);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV, &DAT_EP_ATTR::max_rdma_read_iov);
  adopt(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, &DAT_EP_ATTR::max_rdma_write_iov);
  next.attributes = accepted_attributes(adapter, next.attributes, 3);
  return next;
}

bool Configuration::datagram() const { return is_datagram(attributes); }

DAT_EP_ATTR Configuration::effective_attributes() const {
  DAT_EP_ATTR effective = attributes;
  effective.max_request_dtos = request_evd ? std::max(attributes.max_request_dtos, 1) : 0;
  effective.max_recv_dtos = receive_evd && !srq ? std::max(attributes.max_recv_dtos, 1) : 0;
  return effective;
}

QueuePairSpec Configuration::queue_pair_spec() const {
  const DAT_EP_ATTR effective = effective_attributes();
  // MPI stacks leave the two RDMA limits at zero and use RDMA all the same, so the largest serves for all.
  const DAT_COUNT request_segments =
      std::max({1, effective.max_request_iov, effective.max_rdma_read_iov, effective.max_rdma_write_iov});
  return {.domain = zone ? &zone->domain() : nullptr,
          .request_queue = request_evd ? request_evd->poller().queue() : nullptr,
          .receive_queue = receive_evd ? receive_evd->poller().queue() : nullptr,
          .shared_queue = srq ? &srq->queue() : nullptr,
          .request_depth = static_cast<uint32_t>(effective.max_request_dtos),
          .receive_depth = static_cast<uint32_t>(effective.max_recv_dtos),
          .request_segments = static_cast<uint32_t>(request_segments),
          .receive_segments = static_cast<uint32_t>(std::max(1, effective.max_recv_iov)),
          .datagram = datagram()};
}

}  // namespace dapl
