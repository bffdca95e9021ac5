/* The smallest consumer: opens and closes the adapter that its argument names. */
#ifdef FOR_DAT_1_2
#include <dat/udat.h>
#else
#include <dat2/udat.h>
#endif
#include <stdio.h>

int main(int argc, char** argv) {
  DAT_IA_HANDLE ia;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_RETURN result = dat_ia_open(argv[argc - 1], 8, &async_evd, &ia);
  if (result == DAT_SUCCESS) result = dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG);
  if (result != DAT_SUCCESS) fprintf(stderr, "%s: DAT error %#x\n", argv[argc - 1], (unsigned)result);
  return result != DAT_SUCCESS;
}
