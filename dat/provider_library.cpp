#include "dat/provider_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "dat/install_tree.h"

namespace dat {
namespace {

// Opens libdat2 itself. That also makes its symbols global if the consumer loaded it with RTLD_LOCAL, which
// providers that do not link to it need.
void* open_self() {
  Dl_info self{};
  if (!dladdr(reinterpret_cast<void*>(&open_self), &self)) return nullptr;
  return dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

bool find_in(const char* folder, const char* name, char (&path)[PATH_MAX]) {
  return *folder && static_cast<size_t>(snprintf(path, sizeof path, "%s/%s", folder, name)) < sizeof path &&
         access(path, F_OK) == 0;
}

// Looks where libdat2 was found and, if that was a symbolic link, where it really is. Both folders were made
// absolute when it was loaded, so a later chdir does no harm.
bool find_beside(void* self, const char* name, char (&path)[PATH_MAX]) {
  char origin[PATH_MAX];
  if (!self || strchr(name, '/') || dlinfo(self, RTLD_DI_ORIGIN, origin) != 0) return false;
  return find_in(origin, name, path) || find_in(registry_folder(), name, path);
}

// The loader's text names the library and the symbol version, as in "version `RDMACM_1.2' not found".
const char* remedy_for(const char* loader_error) {
  return strstr(loader_error, "version `")
             ? "update the library that lacks this version, or use another entry"
             : "install it, or correct its name";
}

}  // namespace

void ProviderLibrary::Closer::operator()(void* handle) const { dlclose(handle); }

ProviderLibrary ProviderLibrary::load(const char* name, Reason& reason) {
  errno = 0;
  const std::unique_ptr<void, Closer> self(open_self());
  char beside[PATH_MAX];
  ProviderLibrary library;
  library.handle_.reset(
      dlopen(find_beside(self.get(), name, beside) ? beside : name, RTLD_NOW | RTLD_GLOBAL));
  if (!library) {
    reason.out_of_memory |= errno == ENOMEM;
    const char* cause = dlerror();
    if (!cause) cause = "no reason given";
    snprintf(reason.text, sizeof reason.text, "library %s does not load (%s); %s", name, cause,
             remedy_for(cause));
    reason.out_of_memory |= errno == ENOMEM;  // A failed mmap shows only after dlerror.
    return {};
  }
  void* handle = library.handle_.get();
  library.init_ = reinterpret_cast<DAT_PROVIDER_INIT_FUNC>(dlsym(handle, DAT_PROVIDER_INIT_FUNC_STR));
  library.fini_ = reinterpret_cast<DAT_PROVIDER_FINI_FUNC>(dlsym(handle, DAT_PROVIDER_FINI_FUNC_STR));
  if (library.init_ && library.fini_) return library;
  snprintf(reason.text, sizeof reason.text,
           "library %s is not a DAT provider; name one such as libdaplofa.so.2", name);
  return {};
}

}  // namespace dat
