#include "test/registry/harness.h"

#include <dlfcn.h>
#include <ftw.h>
#include <unistd.h>

#include <fstream>
#include <utility>

#include "test/support/child.h"

namespace {
Lines history;
}

std::function<void(const char*)> inside_stub;

extern "C" void stub_reports(const char* what) {
  if (inside_stub) return inside_stub(what);
  history.emplace_back(what);
}

Lines stub_history() { return std::exchange(history, {}); }

bool stub_is_loaded() {
  void* library = dlopen(STUB_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
  if (library) dlclose(library);
  return library != nullptr;
}

Scratch::Scratch() : folder_(testing::TempDir() + "registry-XXXXXX") {
  support::check_system_call(mkdtemp(folder_.data()) != nullptr, "mkdtemp");
}

Scratch::~Scratch() {
  nftw(
      folder_.c_str(), [](const char* path, auto...) { return remove(path); }, 4, FTW_DEPTH | FTW_PHYS);
}

std::string Scratch::write(const std::string& name, const std::string& text) const {
  std::ofstream(path(name)) << text;
  return path(name);
}

std::string stub_line(const std::string& name, const std::string& parameters, const std::string& key) {
  return name + ' ' + key + " \"" STUB_LIBRARY "\" dapl.2.0 \"" + parameters + "\" \"\"\n";
}

std::string soft_line(const std::string& name, const std::string& parameters, const std::string& api) {
  return name + ' ' + api + " nonthreadsafe default libdaplsoft.so.2 dapl.2.0 \"" + parameters + "\" \"\"\n";
}

void with_conf(const std::string& text, const std::function<void()>& body) {
  const Scratch scratch;
  const std::string path = scratch.write("dat.conf", text);
  fflush(nullptr);
  const pid_t child = fork();
  support::check_system_call(child >= 0, "fork");
  if (child == 0) {
    setenv("DAT_OVERRIDE", path.c_str(), 1);
    for (const char* name :
         {"DAT_DBG_TYPE", "DAT_DBG_DEST", "DAPL_DBG_TYPE", "DAPL_SOFT_NETDEV", "SLURM_STEP_NUM_NODES"})
      unsetenv(name);
    try {
      body();
    } catch (const std::exception& failure) {
      ADD_FAILURE() << failure.what();
    }
    fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  EXPECT_EQ(support::wait_for_exit(child), 0);
}

Opened try_open(const std::string& name, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe) {
  Opened opened;
  opened.status =
      dat_ia_openv(const_cast<char*>(name.c_str()), 8, &opened.evd, &opened.ia, major, minor, thread_safe);
  return opened;
}

Opened must_open(const std::string& name) {
  const Opened opened = try_open(name);
  support::must("dat_ia_openv", opened.status);
  return opened;
}

Lines listed_names() {
  DAT_COUNT count = 0;
  dat_registry_list_providers(0, &count, nullptr);
  std::vector<DAT_PROVIDER_INFO> entries(count);
  std::vector<DAT_PROVIDER_INFO*> slots(count);
  for (int i = 0; i < count; ++i) slots[i] = &entries[i];
  if (count > 0) MUST(dat_registry_list_providers(count, &count, slots.data()));
  Lines names(count);
  for (int i = 0; i < count; ++i) names[i] = entries[i].ia_name;
  return names;
}
