#include "soft/cm/descriptor_backlog.h"

namespace dapl::soft {
namespace {

constexpr int kHandshakesPerRetry = 16;
constexpr uint32_t kMostRefusals = 16;  // about five seconds

}  // namespace

bool DescriptorBacklog::add(Entry& entry) noexcept {
  if (back_off_.failures() >= kMostRefusals) return false;
  entries_.push_back(entry);
  if (!timer_.running()) timer_.start(back_off_.next_delay());
  return true;
}

// A refusal starts the timer.
void DescriptorBacklog::retry() noexcept {
  for (int i = 0; i < kHandshakesPerRetry && !entries_.empty(); ++i) {
    const Entry& entry = entries_.front();
    entries_.pop_front();
    entry.try_again();
    if (timer_.running()) return;
  }
  if (!entries_.empty()) timer_.start({});
}

}  // namespace dapl::soft
