#include "soft/cm/descriptor_backlog.h"

#include <sys/resource.h>

#include "dapl/base/log.h"

namespace dapl::soft {
namespace {

constexpr int kHandshakesPerRetry = 16;
constexpr uint32_t kRefusalsBeforeWarning = 16;  // about five seconds

}  // namespace

void DescriptorBacklog::add(Entry& entry) noexcept {
  entries_.push_back(entry);
  if (timer_.running()) return;
  if (back_off_.failures() == kRefusalsBeforeWarning) warn();
  timer_.start(back_off_.next_delay());
}

// A refusal starts the timer.
void DescriptorBacklog::retry() noexcept {
  for (int i = 0; i < kHandshakesPerRetry && !entries_.empty(); ++i) {
    const Entry& entry = entries_.front();
    entries_.pop_front();
    entry.try_again();
    if (timer_.running()) return;
    back_off_ = {};
  }
  if (!entries_.empty()) timer_.start({});
}

void DescriptorBacklog::warn() noexcept {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || std::exchange(warned_, true)) return;
  log(Log::Warning,
      "connections are waiting because this user has more descriptors on their way between processes than "
      "RLIMIT_NOFILE (%llu) allows; resume the stopped processes, or raise ulimit -n",
      static_cast<unsigned long long>(limit.rlim_cur));
}

}  // namespace dapl::soft
