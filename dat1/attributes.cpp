// The calls that read or set the attributes and parameters of an object.
#include <algorithm>
#include <cstring>

#include "dat1/translation.h"

namespace dat12 {
namespace {

// Each function below lists the members that both versions of a structure have.
#define COPY(member) to.member = from.member

// Copies the members before this one, which lie alike in both.
#define COPY_UP_TO(Type, member)                                     \
  static_assert(offsetof(Type, member) == offsetof(::Type, member)); \
  std::memcpy(static_cast<void*>(&to), &from, offsetof(Type, member))

void translate(const ::DAT_IA_ATTR& from, DAT_IA_ATTR& to) {
  to = {};
  COPY_UP_TO(DAT_IA_ATTR, max_lmrs);
  COPY(max_lmrs);
  // 2.0 cannot state a limit beyond 32 bits, though it registers such regions.
  to.max_lmr_block_size =
      from.max_lmr_block_size == UINT32_MAX ? from.max_lmr_virtual_address : from.max_lmr_block_size;
  COPY(max_lmr_virtual_address);
  COPY(max_pzs);
  COPY(max_message_size);
  COPY(max_rdma_size);
  COPY(max_rmrs);
  COPY(max_rmr_target_address);
  COPY(max_srqs);
  COPY(max_ep_per_srq);
  COPY(max_recv_per_srq);
  COPY(max_rdma_read_in);
  COPY(max_rdma_read_out);
  COPY(max_rdma_read_per_ep_in_guaranteed);
  COPY(max_rdma_read_per_ep_out_guaranteed);
  to.max_iov_segments_per_dto = std::min(from.max_iov_segments_per_dto, kMaxSegments);
  to.max_iov_segments_per_rdma_read = std::min(from.max_iov_segments_per_rdma_read, kMaxSegments);
  to.max_iov_segments_per_rdma_write = std::min(from.max_iov_segments_per_rdma_write, kMaxSegments);
}

// The named attributes are left out: they advertise extensions, which 1.2 cannot call.
void translate(const ::DAT_PROVIDER_ATTR& from, DAT_PROVIDER_ATTR& to) {
  COPY_UP_TO(DAT_PROVIDER_ATTR, rdma_write_for_rdma_read_req);
  COPY(rdma_write_for_rdma_read_req);
  to.dapl_version_major = 1;
  to.dapl_version_minor = 2;
  to.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
      from.completion_flags_supported & ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  to.num_provider_specific_attr = 0;
  to.provider_specific_attr = nullptr;
}

void translate(const ::DAT_LMR_PARAM& from, DAT_LMR_PARAM& to) {
  COPY_UP_TO(DAT_LMR_PARAM, mem_priv);
  COPY(mem_priv);
  COPY(lmr_context);
  COPY(rmr_context);
  COPY(registered_size);
  COPY(registered_address);
}

void translate(const ::DAT_RMR_PARAM& from, DAT_RMR_PARAM& to) {
  to = {};
  COPY(ia_handle);
  COPY(pz_handle);
  COPY(lmr_triplet.lmr_context);
  COPY(lmr_triplet.virtual_address);
  COPY(lmr_triplet.segment_length);
  COPY(mem_priv);
  COPY(rmr_context);
}

void translate(const ::DAT_CNO_PARAM& from, DAT_CNO_PARAM& to) {
  COPY(ia_handle);
  to.agent = from.proxy_type == DAT_PROXY_TYPE_AGENT ? from.proxy.agent : DAT_OS_WAIT_PROXY_AGENT_NULL;
}

void translate(const ::DAT_SRQ_PARAM& from, DAT_SRQ_PARAM& to) {
  COPY_UP_TO(DAT_SRQ_PARAM, outstanding_dto_count);
  COPY(outstanding_dto_count);
  to.srq_state =
      from.srq_state == ::DAT_SRQ_STATE_OPERATIONAL ? DAT_SRQ_STATE_OPERATIONAL : DAT_SRQ_STATE_ERROR;
}

// An endpoint's go both ways. Callers check that the two sizes fit.
template <class From, class To>
void copy_ep_attr(const From& from, To& to) {
  COPY(service_type);
  COPY(max_message_size);
  COPY(max_rdma_size);
  COPY(qos);
  COPY(recv_completion_flags);
  COPY(request_completion_flags);
  COPY(max_recv_dtos);
  COPY(max_request_dtos);
  COPY(max_recv_iov);
  COPY(max_request_iov);
  COPY(max_rdma_read_in);
  COPY(max_rdma_read_out);
  COPY(srq_soft_hw);
  COPY(max_rdma_read_iov);
  COPY(max_rdma_write_iov);
  COPY(ep_transport_specific_count);
  COPY(ep_transport_specific);
  COPY(ep_provider_specific_count);
  COPY(ep_provider_specific);
}

template <class From, class To>
void copy_ep_param(const From& from, To& to) {
  COPY(ia_handle);
  COPY(ep_state);
  COPY(local_ia_address_ptr);
  COPY(local_port_qual);
  COPY(remote_ia_address_ptr);
  COPY(remote_port_qual);
  COPY(pz_handle);
  COPY(recv_evd_handle);
  COPY(request_evd_handle);
  COPY(connect_evd_handle);
  COPY(srq_handle);
  copy_ep_attr(from.ep_attr, to.ep_attr);
}

void translate(const ::DAT_EP_PARAM& from, DAT_EP_PARAM& to) { copy_ep_param(from, to); }

// Whether those of the two sizes that the mask names fit. Their bits are the same in both versions.
bool sizes_fit(const DAT_EP_ATTR& attr, DAT_EP_PARAM_MASK mask = DAT_EP_FIELD_EP_ATTR_ALL) {
  return (!(mask & DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE) || fits_segment(attr.max_message_size)) &&
         (!(mask & DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE) || fits_segment(attr.max_rdma_size));
}

// 2.0 put DAT_EP_FIELD_COMM third, and moved the nine fields after it up into a bit that 1.2 leaves unused.
DAT_EP_PARAM_MASK ep_mask_to_20(DAT_EP_PARAM_MASK mask) {
  constexpr DAT_EP_PARAM_MASK kMoved = 0x7FC;
  constexpr DAT_EP_PARAM_MASK kUnused = 0x800;
  return (mask & ~(kMoved | kUnused)) | (mask & kMoved) << 1 | (mask & kUnused ? DAT_EP_FIELD_COMM : 0);
}

// The providers of 1.2 filled in the whole structure whatever the mask, and programs rely on that.
template <class Mask, class Param20, class Param>
DAT_RETURN query(DAT_RETURN (*query_20)(DAT_HANDLE, Mask, Param20*), DAT_HANDLE handle, Mask all,
                 Param* param) {
  Param20 answer{};
  const DAT_RETURN status = query_20(handle, all, param ? &answer : nullptr);
  if (status == DAT_SUCCESS && param) translate(answer, *param);
  return status_to_12(status);
}

}  // namespace

TRANSLATED(dat_ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
           DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider_attr) {
  ::DAT_IA_ATTR adapter{};
  ::DAT_PROVIDER_ATTR provider{};
  const DAT_RETURN status = v20::dat_ia_query(
      ia, async_evd, ia_mask || ia_attr ? DAT_IA_FIELD_ALL : 0, ia_attr ? &adapter : nullptr,
      provider_mask || provider_attr ? DAT_PROVIDER_FIELD_ALL : 0, provider_attr ? &provider : nullptr);
  if (status == DAT_SUCCESS && ia_attr) translate(adapter, *ia_attr);
  if (status == DAT_SUCCESS && provider_attr) translate(provider, *provider_attr);
  return status_to_12(status);
}

TRANSLATED(dat_lmr_query, DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK, DAT_LMR_PARAM* param) {
  return query(v20::dat_lmr_query, lmr, ::DAT_LMR_FIELD_ALL, param);
}

TRANSLATED(dat_rmr_query, DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK, DAT_RMR_PARAM* param) {
  return query(v20::dat_rmr_query, rmr, ::DAT_RMR_FIELD_ALL, param);
}

TRANSLATED(dat_cno_query, DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK, DAT_CNO_PARAM* param) {
  return query(v20::dat_cno_query, cno, ::DAT_CNO_FIELD_ALL, param);
}

TRANSLATED(dat_srq_query, DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK, DAT_SRQ_PARAM* param) {
  return query(v20::dat_srq_query, srq, DAT_SRQ_FIELD_ALL, param);
}

TRANSLATED(dat_ep_query, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK, DAT_EP_PARAM* param) {
  return query(v20::dat_ep_query, ep, DAT_EP_FIELD_ALL, param);
}

TRANSLATED(dat_ep_modify, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* param) {
  if (param && !sizes_fit(param->ep_attr, mask)) return status_to_12(dat::bad_argument(DAT_INVALID_ARG3));
  ::DAT_EP_PARAM changes{};
  if (param) copy_ep_param(*param, changes);
  return status_to_12(v20::dat_ep_modify(ep, ep_mask_to_20(mask), param ? &changes : nullptr));
}

TRANSLATED(dat_ep_create, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
           DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attr,
           DAT_EP_HANDLE* ep) {
  if (attr && !sizes_fit(*attr)) return status_to_12(dat::bad_argument(DAT_INVALID_ARG6));
  ::DAT_EP_ATTR wanted{};
  if (attr) copy_ep_attr(*attr, wanted);
  return status_to_12(
      v20::dat_ep_create(ia, pz, recv_evd, request_evd, connect_evd, attr ? &wanted : nullptr, ep));
}

TRANSLATED(dat_ep_create_with_srq, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
           DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
           const DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep) {
  if (attr && !sizes_fit(*attr)) return status_to_12(dat::bad_argument(DAT_INVALID_ARG7));
  ::DAT_EP_ATTR wanted{};
  if (attr) copy_ep_attr(*attr, wanted);
  return status_to_12(v20::dat_ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd, srq,
                                                  attr ? &wanted : nullptr, ep));
}

}  // namespace dat12
