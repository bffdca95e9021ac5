#pragma once

#include "dapl/seam/device.h"
#include "soft/memory/key_table.h"

namespace dapl::soft {

// What the two halves of a queue pair have in common. After the first failure neither does anything more.
struct Context {
  KeyTable& keys;
  Accessor accessor;
  QueuePairEvents& events;
  bool failed = false;
  Status verdict = DAT_DTO_SUCCESS;  // on the peer's oldest request, if that is what failed

  KeyUser key_user;

  template <class... Arguments>
  bool permits(const Arguments&... arguments) {
    keys.enlist(key_user);
    return keys.permits(arguments...);
  }

  // Each returns false, for the caller to pass on.
  bool fail(const char* cause) {
    if (!std::exchange(failed, true)) events.failed(cause);
    return false;
  }
  bool refuse(Status status, const char* cause) {
    verdict = status;
    return fail(cause);
  }
  bool bad_frame() {
    return refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "the peer sent a frame that breaks the protocol");
  }
};

}  // namespace dapl::soft
