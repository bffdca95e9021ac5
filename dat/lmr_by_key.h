// An agreement between the DAT 1.2 library and the providers.
#pragma once

#include <dat2/udat.h>

namespace dat {

// dat_rmr_bind of DAT 1.2 has no LMR handle. With this in its place, the provider finds the region by the key
// in the range. It is no address, and a null handle stays an error.
inline DAT_LMR_HANDLE lmr_named_by_key() { return reinterpret_cast<DAT_LMR_HANDLE>(0xd12); }

}  // namespace dat
