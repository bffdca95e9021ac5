#include "soft/progress.h"

namespace dapl::soft {
namespace {

// This many polls, in a row or between two checks, are polling.
constexpr uint32_t kPollingThreshold = 8;
// The event thread takes over after one or two of these.
constexpr std::chrono::microseconds kCheckInterval{500};

constexpr int kQueuePairsPerPass = 64;
// While some queue pair is hot, parked sockets get a system call only in every so many passes.
constexpr uint32_t kPassesPerSocketCheck = 16;

constexpr int kMemoryPollsBeforeSleep = 1500;
constexpr int kSocketPollsBeforeSleep = 150;

}  // namespace

Progress::Progress(Loop& loop)
    : loop_(loop),
      socket_watch_(loop,
                    [this] {
                      check_sockets();
                      serve_all();
                    }),
      next_pass_(loop, [this] { serve_all(); }),
      next_check_(loop, [this] { check_on_consumer(); }) {}

void Progress::start() { socket_watch_.start(sockets_.descriptor()); }

inline void Progress::heat(Pollable& pollable) noexcept {
  pollable.last_active_ = looks_;
  if (!pollable.is_linked()) hot_.push_back(pollable);
}

void Progress::answer_bells() noexcept {
  bells_.answer([this](Pollable& pollable) { heat(pollable); });
}

void Progress::check_sockets() noexcept {
  sockets_.check([this](Pollable& pollable) { heat(pollable); });
}

inline bool Progress::pass(bool patient) noexcept {
  bool moved = false;
  auto next = hot_.begin();
  for (int i = 0; i < kQueuePairsPerPass && next != hot_.end(); ++i) {
    Pollable& pollable = *next++;
    if (pollable.advance(patient)) {
      moved = true;
      pollable.last_active_ = looks_;
    }
    const bool cooled = !patient || ++looks_ - pollable.last_active_ > pollable.polls_before_parking_;
    if (cooled && pollable.is_linked() && pollable.park()) pollable.unlink();
  }
  // Those that were not reached go first next time.
  if (next != hot_.end() && next != hot_.begin()) hot_.splice(hot_.begin(), hot_, next, hot_.end());
  return moved;
}

bool Progress::poll() noexcept {
  if (!polling_) [[unlikely]] {
    if (++empty_polls_ < kPollingThreshold) return false;
    begin_polling();
  }
  if (bells_.any_rung()) answer_bells();
  if (!sockets_.empty() && (hot_.empty() || ++passes_ % kPassesPerSocketCheck == 0)) check_sockets();
  const bool moved = pass(true);
  activity_ += moved ? kPollingThreshold : 1;
  return moved;
}

void Progress::begin_polling() noexcept {
  polling_ = true;
  activity_ = kPollingThreshold;
  bells_.set_polling(true);
  if (!sockets_.empty()) socket_watch_.stop();
  if (!next_check_.running()) next_check_.start(kCheckInterval);
}

void Progress::hand_over() noexcept {
  empty_polls_ = 0;
  if (!polling_) return;
  try {
    if (!socket_watch_.running()) start();
  } catch (const std::exception&) {
    // The kernel is short of memory: the checks keep data moving, and try again.
    check_sockets();
    answer_bells();
    pass(false);
    return;
  }
  polling_ = false;
  bells_.set_polling(false);
  answer_bells();
  serve_all();
}

void Progress::check_on_consumer() noexcept {
  if (std::exchange(activity_, 0) < kPollingThreshold) hand_over();
  if (!polling_) return;
  if (!sockets_.empty()) socket_watch_.stop();
  next_check_.start(kCheckInterval);
}

int Progress::polls_before_sleep() const noexcept {
  return sockets_.empty() ? kMemoryPollsBeforeSleep : kSocketPollsBeforeSleep;
}

void Progress::schedule(Pollable& pollable) noexcept {
  heat(pollable);
  if (!polling_ && !next_pass_.running()) next_pass_.start({});
}

void Progress::serve(Pollable& pollable) noexcept {
  heat(pollable);
  serve_all();
}

void Progress::serve_all() noexcept {
  pass(polling_);
  if (!polling_ && !hot_.empty() && !next_pass_.running()) next_pass_.start({});
}

}  // namespace dapl::soft
