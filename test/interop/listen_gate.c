/* Preloaded into OFA's test programs when either runs on OFA's providers. The programs publish their address
 * before they listen, and those providers do not repeat a refused connect. If GATE_AWAITS names a file, this
 * holds each connect back until the other program has made that file, which it does with its service point.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* Spelled without the DAT headers, since it also runs above Debian's library. */
typedef uint32_t PspCreate(void* ia, uint64_t qualifier, void* evd, int flags, void** psp);
typedef uint32_t EpConnect(void* ep, void* address, uint64_t qualifier, uint32_t timeout, int size,
                           void* data, int qos, int flags);

uint32_t dat_psp_create(void* ia, uint64_t qualifier, void* evd, int flags, void** psp) {
  PspCreate* create = (PspCreate*)dlsym(RTLD_NEXT, "dat_psp_create");
  uint32_t result = create(ia, qualifier, evd, flags, psp);
  close(creat(getenv("GATE_OPENS"), 0600));
  return result;
}

uint32_t dat_ep_connect(void* ep, void* address, uint64_t qualifier, uint32_t timeout, int size, void* data,
                        int qos, int flags) {
  EpConnect* connect = (EpConnect*)dlsym(RTLD_NEXT, "dat_ep_connect");
  const char* awaited = getenv("GATE_AWAITS");
  while (*awaited != 0 && access(awaited, F_OK) != 0) usleep(10000);
  return connect(ep, address, qualifier, timeout, size, data, qos, flags);
}
