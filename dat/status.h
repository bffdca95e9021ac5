#pragma once

#include <dat2/udat.h>

namespace dat {

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

constexpr DAT_RETURN bad_handle(DAT_RETURN_SUBTYPE kind) { return error(DAT_INVALID_HANDLE, kind); }
constexpr DAT_RETURN bad_argument(DAT_RETURN_SUBTYPE which) { return error(DAT_INVALID_PARAMETER, which); }

}  // namespace dat
