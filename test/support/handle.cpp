#include "test/support/handle.h"

#include <gtest/gtest.h>

#include <exception>

#include "test/support/names.h"

namespace support {

Handle::~Handle() {
  if (handle_ == nullptr || free_ == nullptr) return;
  const DAT_RETURN result = free_(handle_);
  if (result == DAT_SUCCESS || DAT_GET_TYPE(result) == DAT_INVALID_HANDLE) return;
  if (std::uncaught_exceptions() > 0) return;  // A consequence of the failure being reported.
  DAT_HANDLE_TYPE type{};
  dat_get_handle_type(handle_, &type);
  ADD_FAILURE() << "freeing an object of DAT_HANDLE_TYPE " << type << " gave " << describe_result(result);
}

DAT_HANDLE Handle::free(Where where) {
  must("freeing", free_(handle_), where);
  return release();
}

}  // namespace support
