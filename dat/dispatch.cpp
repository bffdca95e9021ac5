// The calls that the registry passes on: check the handle, then jump through its provider's table.
// Nothing here locks, catches or is noexcept, so a thread can be cancelled inside a wait.
#include "dat/adapter_table.h"
#include "dat/lmr_by_key.h"
#include "dat/status.h"

namespace {

// The subtypes for a bad handle. DAT has none for "any EVD"; OFA dapl uses that of a request EVD.
constexpr auto kIa = DAT_INVALID_HANDLE_IA;
constexpr auto kPz = DAT_INVALID_HANDLE_PZ;
constexpr auto kLmr = DAT_INVALID_HANDLE_LMR;
constexpr auto kRmr = DAT_INVALID_HANDLE_RMR;
constexpr auto kEvd = DAT_INVALID_HANDLE_EVD_REQUEST;
constexpr auto kCno = DAT_INVALID_HANDLE_CNO;
constexpr auto kEp = DAT_INVALID_HANDLE_EP;
constexpr auto kSrq = DAT_INVALID_HANDLE_SRQ;
constexpr auto kPsp = DAT_INVALID_HANDLE_PSP;
constexpr auto kRsp = DAT_INVALID_HANDLE_RSP;
constexpr auto kCsp = DAT_INVALID_HANDLE_CSP;
constexpr auto kCr = DAT_INVALID_HANDLE_CR;

// The provider checks the type and liveness of whatever is an address.
template <auto Slot, class... Args>
[[gnu::always_inline]] inline DAT_RETURN on_object(DAT_RETURN_SUBTYPE kind, DAT_HANDLE object, Args... args) {
  if (dat::is_small_integer(object)) [[unlikely]]
    return dat::bad_handle(kind);
  return (DAT_HANDLE_TO_PROVIDER(object)->*Slot)(object, args...);
}

template <auto Slot, class... Args>
DAT_RETURN on_adapter(DAT_IA_HANDLE ia, Args... args) {
  return on_object<Slot>(kIa, dat::adapter_object(ia), args...);
}

template <auto Slot, class... Args>
DAT_RETURN on_any(DAT_HANDLE handle, Args... args) {
  return on_object<Slot>(DAT_INVALID_HANDLE1, dat::any_object(handle), args...);
}

// For a handle other than the first. Whether it may be null is for the provider to say.
bool is_index(DAT_HANDLE handle) { return handle && dat::is_small_integer(handle); }

}  // namespace

using dat::bad_handle;

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return on_any<&DAT_PROVIDER::set_consumer_context_func>(handle, context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return on_any<&DAT_PROVIDER::get_consumer_context_func>(handle, context);
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return on_any<&DAT_PROVIDER::get_handle_type_func>(handle, type);
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR* provider_attr) {
  return on_adapter<&DAT_PROVIDER::ia_query_func>(ia, async_evd, ia_mask, ia_attr, provider_mask,
                                                  provider_attr);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz) {
  return on_adapter<&DAT_PROVIDER::pz_create_func>(ia, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* param) {
  return on_object<&DAT_PROVIDER::pz_query_func>(kPz, pz, mask, param);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz) { return on_object<&DAT_PROVIDER::pz_free_func>(kPz, pz); }

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
                          DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_VA_TYPE va_type, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                          DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_size,
                          DAT_VADDR* registered_address) {
  if (is_index(pz)) return bad_handle(kPz);
  return on_adapter<&DAT_PROVIDER::lmr_create_func>(ia, mem_type, region, length, pz, privileges, va_type,
                                                    lmr, lmr_context, rmr_context, registered_size,
                                                    registered_address);
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* param) {
  return on_object<&DAT_PROVIDER::lmr_query_func>(kLmr, lmr, mask, param);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr) { return on_object<&DAT_PROVIDER::lmr_free_func>(kLmr, lmr); }

DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN segment_count) {
  return on_adapter<&DAT_PROVIDER::lmr_sync_rdma_read_func>(ia, segments, segment_count);
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments,
                                   DAT_VLEN segment_count) {
  return on_adapter<&DAT_PROVIDER::lmr_sync_rdma_write_func>(ia, segments, segment_count);
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return on_object<&DAT_PROVIDER::rmr_create_func>(kPz, pz, rmr);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return on_object<&DAT_PROVIDER::rmr_create_for_ep_func>(kPz, pz, rmr);
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* param) {
  return on_object<&DAT_PROVIDER::rmr_query_func>(kRmr, rmr, mask, param);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* range,
                        DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* rmr_context) {
  if (is_index(lmr) && lmr != dat::lmr_named_by_key()) return bad_handle(kLmr);
  if (is_index(ep)) return bad_handle(kEp);
  return on_object<&DAT_PROVIDER::rmr_bind_func>(kRmr, rmr, lmr, range, privileges, va_type, ep, cookie,
                                                 flags, rmr_context);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr) { return on_object<&DAT_PROVIDER::rmr_free_func>(kRmr, rmr); }

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_qlen, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                          DAT_EVD_HANDLE* evd) {
  if (is_index(cno)) return bad_handle(kCno);
  return on_adapter<&DAT_PROVIDER::evd_create_func>(ia, min_qlen, cno, flags, evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param) {
  return on_object<&DAT_PROVIDER::evd_query_func>(kEvd, evd, mask, param);
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_qlen) {
  return on_object<&DAT_PROVIDER::evd_resize_func>(kEvd, evd, min_qlen);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd) { return on_object<&DAT_PROVIDER::evd_free_func>(kEvd, evd); }

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  return on_object<&DAT_PROVIDER::evd_dequeue_func>(kEvd, evd, event);
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                        DAT_COUNT* remaining) {
  return on_object<&DAT_PROVIDER::evd_wait_func>(kEvd, evd, timeout, threshold, event, remaining);
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
  return on_object<&DAT_PROVIDER::evd_post_se_func>(kEvd, evd, event);
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_set_unwaitable_func>(kEvd, evd);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_clear_unwaitable_func>(kEvd, evd);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno) {
  if (is_index(cno)) return bad_handle(kCno);
  return on_object<&DAT_PROVIDER::evd_modify_cno_func>(kEvd, evd, cno);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd) { return on_object<&DAT_PROVIDER::evd_enable_func>(kEvd, evd); }

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd) {
  return on_object<&DAT_PROVIDER::evd_disable_func>(kEvd, evd);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno) {
  return on_adapter<&DAT_PROVIDER::cno_create_func>(ia, agent, cno);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* fd, DAT_CNO_HANDLE* cno) {
  return on_adapter<&DAT_PROVIDER::cno_fd_create_func>(ia, fd, cno);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent) {
  return on_object<&DAT_PROVIDER::cno_modify_agent_func>(kCno, cno, agent);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* param) {
  return on_object<&DAT_PROVIDER::cno_query_func>(kCno, cno, mask, param);
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  return on_object<&DAT_PROVIDER::cno_wait_func>(kCno, cno, timeout, evd);
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd) {
  return on_object<&DAT_PROVIDER::cno_trigger_func>(kCno, cno, evd);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno) { return on_object<&DAT_PROVIDER::cno_free_func>(kCno, cno); }

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attr,
                         DAT_EP_HANDLE* ep) {
  if (is_index(pz)) return bad_handle(kPz);
  if (is_index(recv_evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_RECV);
  if (is_index(request_evd)) return bad_handle(kEvd);
  if (is_index(connect_evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CONN);
  return on_adapter<&DAT_PROVIDER::ep_create_func>(ia, pz, recv_evd, request_evd, connect_evd, attr, ep);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                  const DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep) {
  if (is_index(pz)) return bad_handle(kPz);
  if (is_index(recv_evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_RECV);
  if (is_index(request_evd)) return bad_handle(kEvd);
  if (is_index(connect_evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CONN);
  if (is_index(srq)) return bad_handle(kSrq);
  return on_adapter<&DAT_PROVIDER::ep_create_with_srq_func>(ia, pz, recv_evd, request_evd, connect_evd, srq,
                                                            attr, ep);
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* param) {
  return on_object<&DAT_PROVIDER::ep_query_func>(kEp, ep, mask, param);
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* param) {
  return on_object<&DAT_PROVIDER::ep_modify_func>(kEp, ep, mask, param);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                             DAT_BOOLEAN* request_idle) {
  return on_object<&DAT_PROVIDER::ep_get_status_func>(kEp, ep, state, recv_idle, request_idle);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT* buffers_allocated, DAT_COUNT* buffer_span) {
  return on_object<&DAT_PROVIDER::ep_recv_query_func>(kEp, ep, buffers_allocated, buffer_span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft_limit, DAT_COUNT hard_limit) {
  return on_object<&DAT_PROVIDER::ep_set_watermark_func>(kEp, ep, soft_limit, hard_limit);
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep) { return on_object<&DAT_PROVIDER::ep_reset_func>(kEp, ep); }

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep) { return on_object<&DAT_PROVIDER::ep_free_func>(kEp, ep); }

DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_post_recv_func>(kEp, ep, segment_count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_post_send_func>(kEp, ep, segment_count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT segment_count,
                                            DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                            DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                            DAT_RMR_CONTEXT rmr_context) {
  return on_object<&DAT_PROVIDER::ep_post_send_with_invalidate_func>(kEp, ep, segment_count, segments, cookie,
                                                                     flags, invalidate, rmr_context);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_post_rdma_write_func>(kEp, ep, segment_count, segments, cookie, remote,
                                                           flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_post_rdma_read_func>(kEp, ep, segment_count, segments, cookie, remote,
                                                          flags);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                        const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_post_rdma_read_to_rmr_func>(kEp, ep, local, cookie, remote, flags);
}

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attr, DAT_SRQ_HANDLE* srq) {
  if (is_index(pz)) return bad_handle(kPz);
  return on_adapter<&DAT_PROVIDER::srq_create_func>(ia, pz, attr, srq);
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie) {
  return on_object<&DAT_PROVIDER::srq_post_recv_func>(kSrq, srq, segment_count, segments, cookie);
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* param) {
  return on_object<&DAT_PROVIDER::srq_query_func>(kSrq, srq, mask, param);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos) {
  return on_object<&DAT_PROVIDER::srq_resize_func>(kSrq, srq, max_recv_dtos);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark) {
  return on_object<&DAT_PROVIDER::srq_set_lw_func>(kSrq, srq, low_watermark);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq) { return on_object<&DAT_PROVIDER::srq_free_func>(kSrq, srq); }

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data,
                          DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_connect_func>(kEp, ep, address, qualifier, timeout, private_data_size,
                                                   private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos) {
  if (is_index(connected_ep)) return bad_handle(kEp);
  return on_object<&DAT_PROVIDER::ep_dup_connect_func>(kEp, ep, connected_ep, timeout, private_data_size,
                                                       private_data, qos);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return on_object<&DAT_PROVIDER::ep_common_connect_func>(kEp, ep, address, timeout, private_data_size,
                                                          private_data);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags) {
  return on_object<&DAT_PROVIDER::ep_disconnect_func>(kEp, ep, flags);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp) {
  if (is_index(evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CR);
  return on_adapter<&DAT_PROVIDER::psp_create_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
  if (is_index(evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CR);
  return on_adapter<&DAT_PROVIDER::psp_create_any_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param) {
  return on_object<&DAT_PROVIDER::psp_query_func>(kPsp, psp, mask, param);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp) { return on_object<&DAT_PROVIDER::psp_free_func>(kPsp, psp); }

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp) {
  if (is_index(ep)) return bad_handle(kEp);
  if (is_index(evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CR);
  return on_adapter<&DAT_PROVIDER::rsp_create_func>(ia, qualifier, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param) {
  return on_object<&DAT_PROVIDER::rsp_query_func>(kRsp, rsp, mask, param);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp) { return on_object<&DAT_PROVIDER::rsp_free_func>(kRsp, rsp); }

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE* csp) {
  if (is_index(evd)) return bad_handle(DAT_INVALID_HANDLE_EVD_CR);
  return on_adapter<&DAT_PROVIDER::csp_create_func>(ia, comm, address, evd, csp);
}

DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* param) {
  return on_object<&DAT_PROVIDER::csp_query_func>(kCsp, csp, mask, param);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp) { return on_object<&DAT_PROVIDER::csp_free_func>(kCsp, csp); }

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param) {
  return on_object<&DAT_PROVIDER::cr_query_func>(kCr, cr, mask, param);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                         DAT_PVOID private_data) {
  if (is_index(ep)) return bad_handle(kEp);
  return on_object<&DAT_PROVIDER::cr_accept_func>(kCr, cr, ep, private_data_size, private_data);
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return on_object<&DAT_PROVIDER::cr_reject_func>(kCr, cr, private_data_size, private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier) {
  return on_object<&DAT_PROVIDER::cr_handoff_func>(kCr, cr, qualifier);
}
