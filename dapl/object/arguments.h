// Checks of a call's arguments. Positions count from 1, as the DAT subtypes do.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <cstdint>

#include "dapl/base/error.h"

namespace dapl {

constexpr DAT_RETURN invalid_argument(int position) {
  return failure(DAT_INVALID_PARAMETER, static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1));
}

inline constexpr DAT_RETURN kNotSupported = failure(DAT_MODEL_NOT_SUPPORTED);
inline constexpr DAT_RETURN kNoRoom = failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);

inline void require(bool condition, DAT_RETURN otherwise) {
  if (!condition) throw Error(otherwise);
}

inline void require_argument(bool valid, int position) { require(valid, invalid_argument(position)); }

template <class T>
void store_if_wanted(T* output, T value) {
  if (output != nullptr) *output = value;
}

}  // namespace dapl
