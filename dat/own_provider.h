// An agreement between the registry and this project's providers, for what DAT has no call for. It goes
// through the provider's table, so that either still loads beside OFA dapl's.
#pragma once

#include <dat2/dat_registry.h>

#include <array>

namespace dat {

// The member `extension` of such a provider's table. It is no address.
inline void* own_provider_mark() { return reinterpret_cast<void*>(0xda91); }

// "CAUSE; REMEDY".
using OpenCause = std::array<char, 512>;

// An extended operation that opens an adapter, and says why if it cannot. It takes the entry's name in the
// place of a handle, then the other arguments of ia_open_func, then an OpenCause*.
inline constexpr DAT_EXTENDED_OP kOpenWithCauseOp = 0x55440001;

}  // namespace dat
