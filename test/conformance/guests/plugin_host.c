/* plugin_host ADAPTER ROUNDS: loads the registry as a plug-in, closes the adapter in the middle of a timed
 * connect, and unloads it again. Fails if threads or descriptors pile up. */
#include <dat2/udat.h>
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CALL(library, function, ...) \
  require(((__typeof__(function)*)dlsym(library, #function))(__VA_ARGS__) == DAT_SUCCESS, #function)

enum { kConnectTimeout = 2000, kMostPauses = 30000 };

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "plugin_host: failed: %s\n", what);
  exit(1);
}

static int count_entries(const char* path) {
  DIR* directory = opendir(path);
  require(directory != NULL, path);
  int count = 0;
  while (readdir(directory) != NULL) ++count;
  closedir(directory);
  return count;
}

/* A joined thread stays listed for a moment, so this waits for the count. */
static int settled_thread_count(int expected) {
  for (int i = 0; i < kMostPauses && count_entries("/proc/self/task") > expected; ++i) usleep(1000);
  return count_entries("/proc/self/task");
}

static void use_and_unload(char* adapter) {
  void* library = dlopen("libdat2.so.2", RTLD_NOW | RTLD_LOCAL);
  require(library != NULL, "dlopen");
  DAT_HANDLE ia = NULL, errors = NULL, zone = NULL, data = NULL, events = NULL, ep = NULL, psp = NULL;
  DAT_IA_ATTR attributes;
  DAT_CONN_QUAL qualifier = 0;
  CALL(library, dat_ia_openv, adapter, 8, &errors, &ia, 2, 0, DAT_FALSE);
  CALL(library, dat_ia_query, ia, NULL, DAT_IA_FIELD_ALL, &attributes, 0, NULL);
  CALL(library, dat_pz_create, ia, &zone);
  CALL(library, dat_evd_create, ia, 8, NULL, DAT_EVD_DTO_FLAG, &data);
  CALL(library, dat_evd_create, ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &events);
  CALL(library, dat_psp_create_any, ia, &qualifier, events, DAT_PSP_CONSUMER_FLAG, &psp);
  CALL(library, dat_ep_create, ia, zone, data, data, events, NULL, &ep);
  CALL(library, dat_ep_connect, ep, attributes.ia_address_ptr, qualifier, kConnectTimeout, 0, NULL, 0, 0);
  CALL(library, dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
  require(dlclose(library) == 0, "dlclose");
}

int main(int argc, char** argv) {
  require(argc == 3, "two arguments");
  /* The first round leaves what is paid for once, such as a sanitizer's thread. */
  use_and_unload(argv[1]);
  const int threads = count_entries("/proc/self/task");
  const int descriptors = count_entries("/proc/self/fd");
  for (long round = strtol(argv[2], NULL, 10); round > 0; --round) use_and_unload(argv[1]);
  usleep(2 * kConnectTimeout);
  require(settled_thread_count(threads) <= threads, "no thread is left");
  require(count_entries("/proc/self/fd") == descriptors, "no descriptor is left");
  return 0;
}
