// Return codes. DAT 2.0 put new subtypes between the old ones, and added three types.
#include <iterator>

#include "dat1/translation.h"

namespace dat12 {
namespace {

constexpr DAT_RETURN kNotImplemented = 0xFFFF0000;

// In ascending order. No call of 1.2 leads to them, nor to the new types.
constexpr DAT_UINT32 kNewSubtypes[] = {DAT_INVALID_HANDLE_CSP, DAT_INVALID_STATE_SRQ_SHUTDOWN};
constexpr DAT_UINT32 kLastOldType = DAT_CONN_QUAL_UNAVAILABLE;

DAT_RETURN status_to_20(DAT_RETURN status) {
  for (const DAT_UINT32 added : kNewSubtypes) status += DAT_GET_SUBTYPE(status) >= added;
  return status;
}

bool is_known(DAT_RETURN status) {
  return (DAT_GET_TYPE(status) <= kLastOldType || DAT_GET_TYPE(status) == DAT_NOT_IMPLEMENTED) &&
         DAT_GET_SUBTYPE(status) <= DAT_THREAD_SAFETY_NOT_FOUND - std::size(kNewSubtypes);
}

}  // namespace

DAT_RETURN failure_to_12(DAT_RETURN status) {
  if (DAT_GET_TYPE(status) == DAT_NOT_IMPLEMENTED) return kNotImplemented;
  const DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);
  for (const DAT_UINT32 added : kNewSubtypes) status -= subtype > added;
  return status;
}

DAT_RETURN status_to_12(DAT_RETURN status, std::initializer_list<unsigned> lacking) {
  const DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);
  if (subtype >= DAT_INVALID_ARG1 && subtype <= DAT_INVALID_ARG10)
    for (const unsigned position : lacking) status -= subtype - DAT_INVALID_ARG1 + 1 > position;
  return status_to_12(status);
}

TRANSLATED(dat_strerror, DAT_RETURN status, const char** major_message, const char** minor_message) {
  if (is_known(status))
    return status_to_12(v20::dat_strerror(status_to_20(status), major_message, minor_message));
  // Callers print the messages without looking at the result.
  v20::dat_strerror(DAT_EXTENSION_BASE | DAT_SUBTYPE_MASK, major_message, minor_message);
  return DAT_INVALID_PARAMETER;
}

}  // namespace dat12
