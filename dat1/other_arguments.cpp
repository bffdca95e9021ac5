// The calls that go on with more arguments than they got, or to a private call of libdat2.
#include "dat/dat12_calls.h"
#include "dat1/translation.h"

namespace dat12 {

EXPORTED(dat_ia_openv, DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE* async_evd,
         DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe) {
  return status_to_12(udapl_dat12_open(name, async_evd_qlen, async_evd, ia, major, minor, thread_safe));
}

EXPORTED(dat_registry_list_providers, DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO* list[]) {
  return status_to_12(udapl_dat12_list(capacity, count, list));
}

TRANSLATED(dat_lmr_create, DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
           DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr,
           DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_size,
           DAT_VADDR* registered_address) {
  return status_to_12(v20::dat_lmr_create(ia, mem_type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr,
                                          lmr_context, rmr_context, registered_size, registered_address),
                      {7});
}

TRANSLATED(dat_cr_reject, DAT_CR_HANDLE cr) { return status_to_12(v20::dat_cr_reject(cr, 0, nullptr)); }

}  // namespace dat12
