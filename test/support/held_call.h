#pragma once

#include <csignal>
#include <functional>
#include <memory>

#include "test/support/background_call.h"
#include "test/support/buffer.h"

namespace support {

// A DAT call that is stopped in its middle, with whatever locks it holds, as if it had lost its processor.
// The call is given memory for its output, and stays in the fault of its first store there. One at a time.
class HeldCall {
 public:
  // Returns once the call is held.
  explicit HeldCall(const std::function<DAT_RETURN(void* output)>& call);
  HeldCall(const HeldCall&) = delete;
  HeldCall& operator=(const HeldCall&) = delete;
  ~HeldCall();

  // Lets it go on, and gives its result.
  DAT_RETURN release();

 private:
  Memory output_;
  struct sigaction previous_ {};
  std::unique_ptr<BackgroundCall> call_;
};

}  // namespace support
