#include "test/registry/stub_provider.h"

#include <dat2/dat_ib_extensions.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "test/registry/forwarded_calls.h"

namespace {

struct Instance {
  // Of its name, or 0. One entry may be opened while another is initialised, so a search reads only this.
  std::atomic<size_t> key;
  DAT_PROVIDER table;
  DAT_PROVIDER_INFO info;
  char parameters[256];

  bool has(const char* word) const { return strstr(parameters, word) != nullptr; }
};

struct Object {
  DAT_PROVIDER* table;
};

Instance instances[16];

// Not std::hash, which would bring libstdc++ into the tests' C programs.
size_t key_of(const char* name) {
  size_t key = 0;
  for (; *name != '\0'; ++name) key = key * 131 + static_cast<unsigned char>(*name);
  return key;
}

Instance* named(const char* name) {
  for (Instance& instance : instances)
    if (instance.key == key_of(name)) return &instance;
  abort();
}

Instance* owner(DAT_HANDLE object) {
  return static_cast<Instance*>(DAT_HANDLE_TO_PROVIDER(object)->extension);
}

void report(const char* action, const char* name = "", const char* parameters = "") {
  char line[600];
  snprintf(line, sizeof line, "%s%s%s%s%s", action, *name ? " " : "", name, *parameters ? " " : "",
           parameters);
  if (stub_reports) stub_reports(line);
}

DAT_RETURN open_adapter(DAT_NAME_PTR name, DAT_COUNT, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia) {
  report("open", name);
  Instance* instance = named(name);
  if (instance->has("crash")) abort();
  while (instance->has("hang")) pause();
  *async_evd = instance;  // Even when it fails.
  if (instance->has("absent")) return DAT_CLASS_ERROR | DAT_INVALID_ADDRESS;
  auto* object = static_cast<Object*>(malloc(sizeof(Object)));
  if (!object) return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES;
  object->table = &instance->table;
  *async_evd = *ia = object;
  return DAT_SUCCESS;
}

DAT_RETURN close_adapter(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  if (flags == DAT_CLOSE_GRACEFUL_FLAG) return DAT_CLASS_ERROR | DAT_INVALID_STATE;
  report("close", owner(ia)->info.ia_name);
  free(ia);
  return DAT_SUCCESS;
}

DAT_RETURN query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE*, DAT_IA_ATTR_MASK, DAT_IA_ATTR* ia_attr,
                 DAT_PROVIDER_ATTR_MASK, DAT_PROVIDER_ATTR* provider_attr) {
  static DAT_NAMED_ATTR safe{"DAT_THREAD_SAFE", "TRUE"};
  if (!ia_attr && !provider_attr) return STUB_ANSWER(ia_query);
  if (ia_attr) ia_attr->extension_supported = owner(ia)->has("plain") ? DAT_EXTENSION_NONE : DAT_EXTENSION_IB;
  if (provider_attr) {
    provider_attr->is_thread_safe = owner(ia)->info.is_thread_safe;
    provider_attr->num_provider_specific_attr = owner(ia)->has("safe") ? 1 : 0;
    provider_attr->provider_specific_attr = &safe;
  }
  return DAT_SUCCESS;
}

DAT_RETURN wait_for_event(DAT_EVD_HANDLE, DAT_TIMEOUT, DAT_COUNT, DAT_EVENT*, DAT_COUNT*) {
  report("wait");
  return STUB_ANSWER(evd_wait);
}

DAT_RETURN related(DAT_IA_HANDLE ia, DAT_NAME_PTR, DAT_BOOLEAN* answer) {
  *answer = owner(ia)->has("related") ? DAT_TRUE : DAT_FALSE;
  return DAT_SUCCESS;
}

DAT_RETURN extended(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  DAT_EVD_HANDLE unused = nullptr;
  if (op == DAT_IB_OPEN_QUERY_OP)
    return open_adapter(static_cast<char*>(handle), 0, &unused, va_arg(arguments, DAT_HANDLE*));
  if (op == DAT_IB_CLOSE_QUERY_OP) return close_adapter(handle, DAT_CLOSE_ABRUPT_FLAG);
  return owner(handle) ? va_arg(arguments, int) : 0;
}

}  // namespace

extern "C" void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
  report("init", info->ia_name, parameters);
  Instance& instance = *named("");
  instance.key = key_of(info->ia_name);
  instance.info = *info;
  snprintf(instance.parameters, sizeof instance.parameters, "%s", parameters);
  DAT_PROVIDER& table = instance.table = {instance.info.ia_name, &instance};
#define FILL(call, subtype) table.call##_func = [](auto...) { return STUB_ANSWER(call); };
  FORWARDED_CALLS(FILL)
  table.ia_open_func = open_adapter;
  table.ia_close_func = close_adapter;
  table.ia_query_func = query;
  table.evd_wait_func = wait_for_event;
  table.ia_ha_related_func = related;
  table.handle_extendedop_func = extended;
  if (!instance.has("unregistered") && dat_registry_add_provider(&table, info) != DAT_SUCCESS) abort();
}

extern "C" void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  report("fini", info->ia_name);
  Instance& instance = *named(info->ia_name);
  if (!instance.has("unregistered") && dat_registry_remove_provider(&instance.table, info) != DAT_SUCCESS)
    abort();
  instance.key = 0;
}
