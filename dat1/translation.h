// What every call of libdat.so.1 is built from. The library only translates: arguments to DAT 2.0, the call
// to libdat2, results back to 1.2. It keeps no state, allocates nothing and catches nothing, so a thread can
// be cancelled inside a wait. Handles, cookies and keys pass through as they are.
//
// In namespace dat12 a type is that of 1.2 if the two differ, and ::DAT_NAME is always that of 2.0. Constants
// are 2.0's, except the enumerators of changed_types.h.
#pragma once

#include <dat2/dat_registry.h>
#include <dlfcn.h>

#include <initializer_list>

#include "dat/status.h"

namespace dat12 {

#include "dat1/include/dat/udat/changed_types.h"

// Both libraries export the same names, so only the symbol version finds libdat2's, whichever of the two the
// program loaded first.
template <class Function>
Function* find_in_libdat2(const char* name) {
  return reinterpret_cast<Function*>(dlvsym(RTLD_DEFAULT, name, "DAT_2.0"));
}

// Starts the definition of an exported call. The label gives it the C name that the 2.0 headers have declared
// with other parameters.
#define EXPORTED(name, ...)                                                   \
  [[gnu::visibility("default")]] DAT_RETURN name(__VA_ARGS__) __asm__(#name); \
  DAT_RETURN name(__VA_ARGS__)

// The same, for a call that goes on to its namesake in libdat2, which is then known as v20::NAME.
#define TRANSLATED(name, ...)                                        \
  namespace v20 {                                                    \
  static const auto name = find_in_libdat2<decltype(::name)>(#name); \
  }                                                                  \
  EXPORTED(name, __VA_ARGS__)

DAT_RETURN failure_to_12(DAT_RETURN status);

// What a call returns, given what libdat2 did.
inline DAT_RETURN status_to_12(DAT_RETURN status) {
  return status == DAT_SUCCESS ? status : failure_to_12(status);
}

// The same, for a call that lacks the arguments which 2.0 has at these positions.
DAT_RETURN status_to_12(DAT_RETURN status, std::initializer_list<unsigned> lacking);

// Lengths have 64 bits in 1.2, and 32 in 2.0.
inline bool fits_segment(DAT_VLEN length) { return length <= UINT32_MAX; }

// The most segments in one operation. They are translated on the stack.
inline constexpr DAT_COUNT kMaxSegments = 256;

}  // namespace dat12
