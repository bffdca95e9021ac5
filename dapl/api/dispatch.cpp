// Which function serves each DAT call.
#include "dapl/api/call.h"
#include "dapl/api/entry_points.h"
#include "dapl/api/open_adapter.h"
#include "dapl/endpoint/connect_calls.h"
#include "dapl/event/evd.h"
#include "dapl/listener/connection_request.h"
#include "dapl/listener/service_point.h"

namespace dapl {
namespace {

template <class Body>
DAT_RETURN on_any_handle(DAT_HANDLE handle, bool arguments_valid, Body body) {
  return no_cancel_catching([&] {
    const LockedSlot locked(handle, LockedSlot::Side::Lane);
    if (!locked) return failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
    if (!arguments_valid) return invalid_argument(2);
    body(locked);
    return DAT_RETURN{DAT_SUCCESS};
  });
}

DAT_RETURN set_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return on_any_handle(handle, true, [&](const LockedSlot& locked) { locked.slot().context = context; });
}

DAT_RETURN get_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return on_any_handle(handle, context != nullptr,
                       [&](const LockedSlot& locked) { *context = locked.slot().context; });
}

DAT_RETURN get_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return on_any_handle(handle, type != nullptr, [&](const LockedSlot& locked) { *type = locked.type(); });
}

// No provider here fails over to another.
// NOLINTNEXTLINE(readability-non-const-parameter)
void related(Adapter& /*adapter*/, DAT_NAME_PTR other, DAT_BOOLEAN* answer) {
  require_argument(other != nullptr, 2);
  require_argument(answer != nullptr, 3);
  *answer = DAT_FALSE;
}

}  // namespace

DAT_PROVIDER dispatch_table() {
  DAT_PROVIDER table{
      .ia_open_func = open_adapter,
      .ia_query_func = Call<&ia_query>::control,
      .ia_close_func = close_adapter,
      .set_consumer_context_func = set_context,
      .get_consumer_context_func = get_context,
      .get_handle_type_func = get_type,

      .cno_create_func = Call<&Cno::create>::control,
      .cno_modify_agent_func = Call<&Cno::modify_agent>::synchronising,
      .cno_query_func = Call<&Cno::query>::control,
      .cno_free_func = Call<&Cno::free>::synchronising,
      .cno_wait_func = waiting<Cno>,

      .cr_query_func = Call<&ConnectionRequest::query>::control,
      .cr_accept_func = Call<&ConnectionRequest::accept>::control,
      .cr_reject_func = Call<&ConnectionRequest::reject>::control,
      .cr_handoff_func = Call<&ConnectionRequest::handoff>::control,

      .evd_create_func = Call<&Evd::create>::control,
      .evd_query_func = Call<&Evd::query>::control,
      .evd_modify_cno_func = Call<&Evd::modify_cno>::synchronising,
      .evd_enable_func = Call<&Evd::enable>::on_lane,
      .evd_disable_func = Call<&Evd::disable>::on_lane,
      .evd_wait_func = waiting<Evd>,
      .evd_resize_func = Call<&Evd::resize>::on_lane,
      .evd_post_se_func = Call<&Evd::post_software_event>::on_lane,
      .evd_free_func = Call<&Evd::free>::synchronising,

      .ep_create_func = Call<&Endpoint::create>::control,
      .ep_query_func = Call<&Endpoint::query>::control,
      .ep_modify_func = Call<&Endpoint::modify>::control,
      .ep_connect_func = Call<&ep_connect>::control,
      .ep_dup_connect_func = Call<&ep_dup_connect>::control,
      .ep_disconnect_func = Call<&ep_disconnect>::control,
      .ep_post_rdma_read_func = Call<&Endpoint::post_rdma_read>::transfer,
      .ep_get_status_func = Call<&Endpoint::get_status>::control,
      .ep_free_func = Call<&Endpoint::free>::control,

      .lmr_create_func = Call<&Lmr::create>::control,
      .lmr_query_func = Call<&Lmr::query>::control,
      .lmr_free_func = Call<&Lmr::free>::control,
      .rmr_create_func = Call<&Rmr::create>::control,
      .rmr_query_func = Call<&Rmr::query>::control,
      .rmr_bind_func = Call<&Rmr::bind>::control,
      .rmr_free_func = Call<&Rmr::free>::control,

      .psp_create_func = Call<&Psp::create>::control,
      .psp_query_func = Call<&Psp::query>::control,
      .psp_free_func = Call<&Psp::free>::control,
      .rsp_create_func = Call<&Rsp::create>::control,
      .rsp_query_func = Call<&Rsp::query>::control,
      .rsp_free_func = Call<&Rsp::free>::control,

      .pz_create_func = Call<&Zone::create>::control,
      .pz_query_func = Call<&Zone::query>::control,
      .pz_free_func = Call<&Zone::free>::control,

      .psp_create_any_func = Call<&Psp::create_any>::control,
      .ep_reset_func = Call<&Endpoint::reset>::control,
      .evd_set_unwaitable_func = Call<&Evd::set_unwaitable>::on_lane,
      .evd_clear_unwaitable_func = Call<&Evd::clear_unwaitable>::on_lane,
      .lmr_sync_rdma_read_func = Call<&Lmr::sync>::control,
      .lmr_sync_rdma_write_func = Call<&Lmr::sync>::control,

      .ep_create_with_srq_func = Call<&Endpoint::create_with_srq>::control,
      .ep_recv_query_func = Call<&Endpoint::recv_query>::control,
      .ep_set_watermark_func = Call<&Endpoint::set_watermark>::control,
      .srq_create_func = Call<&Srq::create>::control,
      .srq_free_func = Call<&Srq::free>::control,
      .srq_query_func = Call<&Srq::query>::control,
      .srq_resize_func = Call<&Srq::resize>::control,
      .srq_set_lw_func = Call<&Srq::set_lw>::control,

      .csp_create_func = Call<&Csp::create>::control,
      .csp_query_func = Call<&Csp::query>::control,
      .csp_free_func = Call<&Csp::free>::control,
      .ep_common_connect_func = Call<&ep_common_connect>::control,
      .rmr_create_for_ep_func = Call<&Rmr::create_for_endpoint>::control,
      .ep_post_send_with_invalidate_func = Call<&Endpoint::post_send_with_invalidate>::transfer,
      .ep_post_rdma_read_to_rmr_func = Call<&Endpoint::post_rdma_read_to_rmr>::transfer,
      .cno_fd_create_func = Call<&Cno::create_with_descriptor>::control,
      .cno_trigger_func = Call<&Cno::take_trigger>::on_lane,
      .ia_ha_related_func = Call<&related>::control,
      .handle_extendedop_func = extension,
  };
  add_transfer_calls(table);
  return table;
}

}  // namespace dapl
