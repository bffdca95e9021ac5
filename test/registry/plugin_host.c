/* A consumer that is not linked to libdat2 but loads it privately, as MPI libraries do.
 * Usage: plugin_host LIBDAT2 ADAPTER SCENARIO. It exits with 0 if all went well. */
#define _GNU_SOURCE
#include <dat2/udat.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* library_name;
static char* adapter_name;
static __typeof__(dat_ia_openv)* open_function;
static __typeof__(dat_ia_close)* close_function;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "plugin_host: %s\n", what);
  _exit(1);
}

static void* load(void) {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (!library) require(0, dlerror());
  open_function = dlvsym(library, "dat_ia_openv", "DAT_2.0");
  close_function = dlvsym(library, "dat_ia_close", "DAT_2.0");
  require(open_function && close_function, "symbols of version DAT_2.0 are missing");
  return library;
}

static DAT_RETURN open_adapter(DAT_IA_HANDLE* ia) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  return open_function(adapter_name, 8, &evd, ia, 2, 0, DAT_FALSE);
}

static void open_and_close(void) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  require(open_adapter(&ia) == DAT_SUCCESS, "open failed");
  require(close_function(ia, DAT_CLOSE_DEFAULT) == DAT_SUCCESS, "close failed");
}

static void* keep_calling(void* unused) {
  for (;;) open_and_close();
  return unused;
}

/* Runs after the destructors of libraries that were loaded later. */
static void call_while_exiting(void) { open_and_close(); }

static void exit_while_busy(void) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  pthread_t thread;
  atexit(call_while_exiting);
  load();
  require(open_adapter(&ia) == DAT_SUCCESS, "open failed");
  require(pthread_create(&thread, NULL, keep_calling, NULL) == 0, "no thread");
  pthread_detach(thread);
}

/* Starves the open of its first allocation, then its second, and so on. Needs failing_malloc preloaded. */
static void open_with_little_memory(void) {
  long* allocations_left = dlsym(RTLD_DEFAULT, "allocations_left");
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_RETURN status = DAT_SUCCESS;
  long allowed = 0;
  require(allocations_left != NULL, "failing_malloc is not preloaded");
  do {
    *allocations_left = allowed++;
    status = open_adapter(&ia);
    *allocations_left = -1;
  } while (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES);
  require(allowed > 1, "no allocation failed");
  require(status == DAT_SUCCESS, "lack of memory was reported as something else");
  require(close_function(ia, DAT_CLOSE_DEFAULT) == DAT_SUCCESS, "close failed");
}

int main(int argc, char** argv) {
  require(argc == 4, "usage: plugin_host LIBDAT2 ADAPTER idle|cycle|exit|starve");
  library_name = argv[1];
  adapter_name = argv[2];
  if (strcmp(argv[3], "idle") == 0) {
    dlclose(load());
  } else if (strcmp(argv[3], "exit") == 0) {
    exit_while_busy();
  } else if (strcmp(argv[3], "starve") == 0) {
    load();
    open_with_little_memory(); /* While dat.conf is read */
    open_with_little_memory(); /* While the provider is loaded and opened */
  } else {
    for (int round = 0; round < 20; ++round) {
      void* library = load();
      require(chdir("/") == 0, "chdir failed");
      open_and_close();
      dlclose(library);
    }
  }
  return 0;
}
