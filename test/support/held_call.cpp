#include "test/support/held_call.h"

#include <poll.h>
#include <sys/mman.h>

#include <atomic>

namespace support {
namespace {

constexpr size_t kOutputSize = 4096;

enum class Hold { Awaited, Held, Released };
std::atomic<Hold> hold_state = Hold::Released;
std::atomic<uint8_t*> held_output = nullptr;

void stay_until_released(int number, siginfo_t* fault, void* /*context*/) {
  if (static_cast<size_t>(static_cast<uint8_t*>(fault->si_addr) - held_output) >= kOutputSize) {
    signal(number, SIG_DFL);  // a real fault, which now comes again
    return;
  }
  Hold awaited = Hold::Awaited;
  hold_state.compare_exchange_strong(awaited, Hold::Held);
  while (hold_state != Hold::Released) poll(nullptr, 0, 1);
}

}  // namespace

HeldCall::HeldCall(const std::function<DAT_RETURN(void* output)>& call) : output_(kOutputSize) {
  held_output = output_.data();
  hold_state = Hold::Awaited;
  struct sigaction handler {};
  handler.sa_sigaction = stay_until_released;
  handler.sa_flags = SA_SIGINFO;
  check_system_call(sigaction(SIGSEGV, &handler, &previous_) == 0, "sigaction");
  check_system_call(mprotect(output_.data(), kOutputSize, PROT_NONE) == 0, "mprotect");
  call_ = std::make_unique<BackgroundCall>([call, this] { return call(output_.data()); });
  if (!eventually([] { return hold_state == Hold::Held; })) fail("the call stored no output");
}

DAT_RETURN HeldCall::release() {
  mprotect(output_.data(), kOutputSize, PROT_READ | PROT_WRITE);
  hold_state = Hold::Released;
  return call_->result();
}

HeldCall::~HeldCall() {
  mprotect(output_.data(), kOutputSize, PROT_READ | PROT_WRITE);
  hold_state = Hold::Released;
  call_.reset();
  sigaction(SIGSEGV, &previous_, nullptr);
}

}  // namespace support
