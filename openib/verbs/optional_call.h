// Calls of libibverbs and librdmacm that rdma-core 22 does not have. Linking to one would keep the provider
// from loading there, so they are looked up at run time, and their types are spelled out where they are used.
#pragma once

#include <dlfcn.h>

namespace dapl::verbs {

// Null if the host's rdma-core is too old to have it.
template <class Function>
Function* optional_call(const char* name) noexcept {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace dapl::verbs
