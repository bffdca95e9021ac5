// The calls whose arguments are the same in both versions. Only their return codes are translated.
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <tuple>

#include "dat1/translation.h"

namespace dat12 {
namespace {

template <class Function>
struct Parameters;
template <class... Types>
struct Parameters<DAT_RETURN(Types...)> {
  template <size_t Position>
  using At = std::tuple_element_t<Position, std::tuple<Types...>>;
};

}  // namespace

// The parameters are those that the 2.0 headers declare. A wrong count does not compile.
#define PARAMETER(unused, position, name) Parameters<decltype(::name)>::At<position> argument##position
#define UNCHANGED(name, count)                                             \
  TRANSLATED(name, BOOST_PP_ENUM(count, PARAMETER, name)) {                \
    return status_to_12(v20::name(BOOST_PP_ENUM_PARAMS(count, argument))); \
  }

UNCHANGED(dat_set_consumer_context, 2)
UNCHANGED(dat_get_consumer_context, 2)
UNCHANGED(dat_get_handle_type, 2)
UNCHANGED(dat_pz_create, 2)
UNCHANGED(dat_pz_query, 3)
UNCHANGED(dat_pz_free, 1)
UNCHANGED(dat_lmr_free, 1)
UNCHANGED(dat_rmr_create, 2)
UNCHANGED(dat_rmr_free, 1)
UNCHANGED(dat_evd_create, 5)
UNCHANGED(dat_evd_query, 3)
UNCHANGED(dat_evd_resize, 2)
UNCHANGED(dat_evd_free, 1)
UNCHANGED(dat_evd_set_unwaitable, 1)
UNCHANGED(dat_evd_clear_unwaitable, 1)
UNCHANGED(dat_evd_modify_cno, 2)
UNCHANGED(dat_evd_enable, 1)
UNCHANGED(dat_evd_disable, 1)
UNCHANGED(dat_cno_create, 3)
UNCHANGED(dat_cno_modify_agent, 2)
UNCHANGED(dat_cno_wait, 3)
UNCHANGED(dat_cno_free, 1)
UNCHANGED(dat_ep_get_status, 4)
UNCHANGED(dat_ep_recv_query, 3)
UNCHANGED(dat_ep_set_watermark, 3)
UNCHANGED(dat_ep_reset, 1)
UNCHANGED(dat_ep_free, 1)
UNCHANGED(dat_ep_connect, 8)
UNCHANGED(dat_ep_dup_connect, 6)
UNCHANGED(dat_ep_disconnect, 2)
UNCHANGED(dat_psp_create, 5)
UNCHANGED(dat_psp_create_any, 5)
UNCHANGED(dat_psp_query, 3)
UNCHANGED(dat_psp_free, 1)
UNCHANGED(dat_rsp_create, 5)
UNCHANGED(dat_rsp_query, 3)
UNCHANGED(dat_rsp_free, 1)
UNCHANGED(dat_cr_query, 3)
UNCHANGED(dat_cr_accept, 4)
UNCHANGED(dat_cr_handoff, 2)
UNCHANGED(dat_srq_create, 4)
UNCHANGED(dat_srq_resize, 2)
UNCHANGED(dat_srq_set_lw, 2)
UNCHANGED(dat_srq_free, 1)
UNCHANGED(dat_ia_close, 2)

// OFA dapl's 2.0 providers import these without a version, so in a 1.2 program their calls arrive here.
UNCHANGED(dat_registry_add_provider, 2)
UNCHANGED(dat_registry_remove_provider, 2)
UNCHANGED(dats_get_ia_handle, 2)

}  // namespace dat12
