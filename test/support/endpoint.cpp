#include "test/support/endpoint.h"

#include <algorithm>

#include <unistd.h>

#include <atomic>

namespace support {
namespace {

DAT_COUNT size_of(std::string_view data) { return static_cast<DAT_COUNT>(data.size()); }
DAT_PVOID start_of(std::string_view data) { return const_cast<char*>(data.data()); }

std::string copy_of(const void* data, DAT_COUNT size) {
  return size > 0 ? std::string(static_cast<const char*>(data), size) : std::string();
}

}  // namespace

DAT_EP_ATTR endpoint_attributes(const Adapter& ia, DAT_COUNT depth) {
  return {.service_type = DAT_SERVICE_TYPE_RC,
          .max_message_size = ia.limits().max_message_size,
          .max_rdma_size = ia.limits().max_rdma_size,
          .max_recv_dtos = depth,
          .max_request_dtos = depth,
          .max_recv_iov = std::min(4, ia.limits().max_iov_segments_per_dto),
          .max_request_iov = std::min(4, ia.limits().max_iov_segments_per_dto),
          .max_rdma_read_in = 4,
          .max_rdma_read_out = 4,
          .srq_soft_hw = DAT_HW_DEFAULT};
}

DAT_EP_ATTR datagram_attributes(const Adapter& ia) {
  DAT_EP_ATTR attributes = endpoint_attributes(ia);
  attributes.service_type = DAT_SERVICE_TYPE(DAT_IB_SERVICE_TYPE_UD);
  attributes.max_message_size = std::stoi(ia.attribute("DAT_IB_TRANSPORT_MTU"));
  attributes.max_rdma_size = 0;
  attributes.max_rdma_read_in = 0;
  attributes.max_rdma_read_out = 0;
  return attributes;
}

Endpoint::Endpoint(const Zone& zone, DAT_EVD_HANDLE receive_evd, DAT_EVD_HANDLE request_evd,
                   DAT_EVD_HANDLE connection_evd, const DAT_EP_ATTR* attributes, DAT_SRQ_HANDLE srq)
    : Handle(dat_ep_free) {
  if (srq == nullptr) {
    MUST(dat_ep_create(zone.adapter(), zone, receive_evd, request_evd, connection_evd, attributes, out()));
  } else {
    MUST(dat_ep_create_with_srq(zone.adapter(), zone, receive_evd, request_evd, connection_evd, srq,
                                attributes, out()));
  }
}

DAT_EP_PARAM Endpoint::query() const {
  DAT_EP_PARAM parameters{};
  MUST(dat_ep_query(get(), DAT_EP_FIELD_ALL, &parameters));
  return parameters;
}

DAT_EP_STATE Endpoint::state() const { return query().ep_state; }

void Endpoint::show_order_to_sanitizer() const {
  DAT_HANDLE_TYPE type{};
  if (kThreadSanitizer) MUST(dat_get_handle_type(get(), &type));
}

void Endpoint::connect(const Contact& contact, std::string_view private_data, DAT_TIMEOUT timeout,
                       Where where) const {
  must("dat_ep_connect",
       dat_ep_connect(get(), contact.address.get(), contact.qualifier, timeout, size_of(private_data),
                      start_of(private_data), DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
       where);
}

void Endpoint::accept(DAT_CR_HANDLE request, std::string_view private_data, Where where) const {
  must("dat_cr_accept", dat_cr_accept(request, get(), size_of(private_data), start_of(private_data)), where);
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS flags, Where where) const {
  must("dat_ep_disconnect", dat_ep_disconnect(get(), flags), where);
}

void Endpoint::receive(DAT_LMR_TRIPLET into, uint64_t cookie_value, Where where) const {
  must("dat_ep_post_recv", dat_ep_post_recv(get(), 1, &into, cookie(cookie_value), {}), where);
}

void Endpoint::send(DAT_LMR_TRIPLET from, uint64_t cookie_value, DAT_COMPLETION_FLAGS flags,
                    Where where) const {
  must("dat_ep_post_send", dat_ep_post_send(get(), 1, &from, cookie(cookie_value), flags), where);
}

void Endpoint::write(DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET into, uint64_t cookie_value,
                     DAT_COMPLETION_FLAGS flags, Where where) const {
  must("dat_ep_post_rdma_write", dat_ep_post_rdma_write(get(), 1, &from, cookie(cookie_value), &into, flags),
       where);
}

void Endpoint::read(DAT_LMR_TRIPLET into, DAT_RMR_TRIPLET from, uint64_t cookie_value,
                    DAT_COMPLETION_FLAGS flags, Where where) const {
  must("dat_ep_post_rdma_read", dat_ep_post_rdma_read(get(), 1, &into, cookie(cookie_value), &from, flags),
       where);
}

Listener::Listener(const Adapter& ia, DAT_COUNT backlog, DAT_PSP_FLAGS flags)
    : evd(ia, DAT_EVD_CR_FLAG, backlog), contact{ia.address()} {
  MUST(dat_psp_create_any(ia, &contact.qualifier, evd, flags, psp.out()));
}

Listener::Listener(const Adapter& ia, const Contact& chosen) : evd(ia, DAT_EVD_CR_FLAG), contact(chosen) {
  MUST(dat_psp_create(ia, contact.qualifier, evd, DAT_PSP_CONSUMER_FLAG, psp.out()));
}

Contact unused_contact(const Adapter& ia) {
  constexpr unsigned kFirst = 12'000;
  constexpr unsigned kCount = 18'000;
  static std::atomic<unsigned> next = static_cast<unsigned>(getpid()) * 7919;
  const Evd evd(ia, DAT_EVD_CR_FLAG);
  for (unsigned tries = 0; tries < kCount; ++tries) {
    const DAT_CONN_QUAL qualifier = kFirst + next++ % kCount;
    Handle psp(dat_psp_free);
    const DAT_RETURN result = dat_psp_create(ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, psp.out());
    if (DAT_GET_TYPE(result) == DAT_CONN_QUAL_IN_USE) continue;
    must("dat_psp_create", result);
    return {ia.address(), qualifier};
  }
  fail("every qualifier is in use");
}

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where) {
  DAT_CR_PARAM parameters{};
  must("dat_cr_query", dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters), where);
  return parameters;
}

std::string private_data_of(DAT_CR_HANDLE request, Where where) {
  const DAT_CR_PARAM parameters = query_request(request, where);
  return copy_of(parameters.private_data, parameters.private_data_size);
}

std::string private_data_of(const DAT_EVENT& connection_event) {
  const auto& data = connection_event.event_data.connect_event_data;
  return copy_of(data.private_data, data.private_data_size);
}

}  // namespace support
