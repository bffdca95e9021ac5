/* Preloaded, it stands for a path that loses every send of LOST_FROM bytes or more: the connection ends, as
 * it does on hardware when the retries run out. */
#define _GNU_SOURCE
#include <dat2/udat.h>
#include <dlfcn.h>
#include <stdlib.h>

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  __typeof__(dat_ep_post_send)* post = dlsym(RTLD_NEXT, "dat_ep_post_send");
  if (segments->segment_length >= strtoul(getenv("LOST_FROM"), NULL, 10))
    return dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG);
  return post(ep, segment_count, segments, cookie, flags);
}
