#include "dapl/endpoint/configuration.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/object/arguments.h"

namespace dapl {
namespace {

constexpr DAT_COUNT kDefaultDepth = 16;
constexpr DAT_COUNT kDefaultSegments = 4;
constexpr DAT_COUNT kDefaultReads = 4;

constexpr DAT_EP_PARAM_MASK kModifiable = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                                          DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE |
                                          DAT_EP_FIELD_EP_ATTR_ALL;

bool is_datagram(const DAT_EP_ATTR& attributes) {
  return static_cast<int>(attributes.service_type) == DAT_IB_SERVICE_TYPE_UD;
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

void check(const Adapter& adapter, const DAT_EP_ATTR& wanted, int position) {
  const DAT_IA_ATTR& limits = adapter.limits();
  const auto up_to = [position](DAT_COUNT value, DAT_COUNT limit) {
    require_argument(value >= 0 && value <= limit, position);
  };
  if (is_datagram(wanted)) {
    require(adapter.manager().info().datagrams, kNotSupported);
    require_argument(wanted.max_message_size <= adapter.device().info().datagram_size, position);
  } else {
    require_argument(wanted.service_type == DAT_SERVICE_TYPE_RC, position);
    require_argument(wanted.max_message_size <= limits.max_message_size, position);
    require_argument(wanted.max_rdma_size <= limits.max_rdma_size, position);
  }
  up_to(wanted.max_recv_dtos, limits.max_dto_per_ep);
  up_to(wanted.max_request_dtos, limits.max_dto_per_ep);
  up_to(wanted.max_recv_iov, limits.max_iov_segments_per_dto);
  up_to(wanted.max_request_iov, limits.max_iov_segments_per_dto);
  up_to(wanted.max_rdma_read_in, limits.max_rdma_read_per_ep_in);
  up_to(wanted.max_rdma_read_out, limits.max_rdma_read_per_ep_out);
  up_to(wanted.max_rdma_read_iov, limits.max_iov_segments_per_rdma_read);
  up_to(wanted.max_rdma_write_iov, limits.max_iov_segments_per_rdma_write);
  require_argument((wanted.request_completion_flags & ~kCompletionFlags) == 0, position);
  require_argument((wanted.recv_completion_flags & ~(kCompletionFlags & ~DAT_COMPLETION_SUPPRESS_FLAG)) == 0,
                   position);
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
  check(adapter, made.attributes, position);
  require_argument((request_evd != DAT_HANDLE_NULL) == (attributes->max_request_dtos > 0), position);
  require_argument(srq != nullptr || (receive_evd != DAT_HANDLE_NULL) == (attributes->max_recv_dtos > 0),
                   position);
  return made;
}

Configuration Configuration::modified(Adapter& adapter, DAT_EP_PARAM_MASK mask,
                                      const DAT_EP_PARAM& changes) const {
  require_argument((mask & ~kModifiable) == 0, 2);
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
  check(adapter, next.attributes, 3);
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
