/* Preloaded: a faulty adapter, whose RDMA reads complete but move nothing. */
#define _GNU_SOURCE
#include <dat2/udat.h>
#include <dlfcn.h>

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  __typeof__(dat_ep_post_rdma_read)* real = dlsym(RTLD_NEXT, "dat_ep_post_rdma_read");
  DAT_RMR_TRIPLET nothing = {remote->virtual_address, 0, remote->rmr_context};
  (void)segment_count;
  return real(ep, 0, segments, cookie, &nothing, flags);
}
