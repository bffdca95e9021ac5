// Each loop posts first, and does its bookkeeping while the message is in flight.
#include <algorithm>
#include <atomic>
#include <vector>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

// Completions are collected this many messages late, when they no longer have to be waited for.
constexpr uint64_t kLag = 2;
constexpr int kBriefPolling = 20;  // dequeues

// Times the intervals between marks.
class Laps {
 public:
  explicit Laps(uint64_t marks) : marks_(marks), next_(marks_.data()) {}
  void mark() { *next_++ = Clock::now(); }

  Latency summarise(int legs_per_lap) const {
    std::vector<Clock::duration> laps(marks_.size() - 1);
    for (size_t i = 0; i < laps.size(); ++i) laps[i] = marks_[i + 1] - marks_[i];
    const auto percentile = [&](size_t percent) {
      const auto nth = laps.begin() + laps.size() * percent / 100;
      std::nth_element(laps.begin(), nth, laps.end());
      return std::chrono::duration<double, std::micro>(*nth).count() / legs_per_lap;
    };
    return {percentile(50), percentile(99)};
  }

 private:
  std::vector<Clock::time_point> marks_;
  Clock::time_point* next_;
};

// The client leads; `await_ball(turn)` returns when the other end's message of that turn is here. It may
// collect completions, and counts them in `completed`.
template <typename Throw, typename AwaitBall, typename Tidy>
void ping_pong(const Side& side, uint64_t turns, Laps& laps, uint64_t& completed, Throw throw_ball,
               AwaitBall await_ball, Tidy tidy) {
  const bool leads = side.is_client();
  side.barrier();
  for (uint64_t turn = 0; turn < turns; ++turn) {
    if (!leads) await_ball(turn);
    throw_ball(turn);
    if (leads) laps.mark();
    tidy(turn);
    for (; completed + kLag <= turn; ++completed) side.await_request();
    if (leads) await_ball(turn);
  }
  for (; completed < turns; ++completed) side.await_request();
}

void time_sends(const Side& side, uint64_t size, uint64_t turns, Laps& laps) {
  DAT_EP_HANDLE ep = side.ep();
  DAT_LMR_TRIPLET from = side.outgoing(size);
  DAT_LMR_TRIPLET into = side.incoming(size);
  for (uint64_t i = 0; i < std::min(turns, kLag); ++i) post_receive(ep, into);
  uint64_t completed = 0;
  ping_pong(
      side, turns, laps, completed, [&](uint64_t) { post_send(ep, from); },
      [&](uint64_t) { side.await_receive(size); },
      [&](uint64_t turn) {
        if (turn + kLag < turns) post_receive(ep, into);
      });
}

// Each end finds the other's write by watching its last byte.
void time_writes(const Side& side, Step::Kind kind, uint64_t size, uint64_t turns, Laps& laps) {
  Request write = side.request(Operation::Write, size);
  uint8_t& sent_flag = bytes_of(write.local)[size - 1];
  const std::atomic_ref<uint8_t> flag(bytes_of(side.incoming(size))[size - 1]);
  flag = UINT8_MAX;
  const auto throw_ball = [&](uint64_t turn) {
    sent_flag = static_cast<uint8_t>(turn);
    write.post();
  };
  uint64_t completed = 0;
  const auto dequeue = [&] { completed += side.try_request() ? 1 : 0; };
  const auto await_ball = [&](uint64_t turn) {
    for (int i = 0; kind == Step::Kind::LatencyAfterDequeuing && i < kBriefPolling; ++i) dequeue();
    for (Patience patience = side.patience();
         flag.load(std::memory_order_acquire) != static_cast<uint8_t>(turn); patience.spin()) {
      if (kind == Step::Kind::LatencyDequeuing) dequeue();
    }
  };
  ping_pong(side, turns, laps, completed, throw_ball, await_ball, [](uint64_t) {});
}

// Reads and atomic operations.
void time_round_trips(const Side& side, const Step& step, uint64_t turns, Laps& laps) {
  if (!side.is_client()) return;
  Request request = side.request(step.operation, step.size);
  for (uint64_t turn = 0; turn < turns; ++turn) {
    request.post(turn + 1);
    laps.mark();
    side.await_request();
  }
}

}  // namespace

Latency measure_latency(const Side& side, const Step& step) {
  const uint64_t turns = step.count + 1;
  Laps laps(side.is_client() ? turns : 0);
  reset_atomic_word(side, step);
  switch (step.operation) {
    case Operation::Send: time_sends(side, step.size, turns, laps); break;
    case Operation::Write: time_writes(side, step.kind, step.size, turns, laps); break;
    default: time_round_trips(side, step, turns, laps);
  }
  side.barrier();
  check_atomic_word(side, step, turns);
  return side.is_client() ? laps.summarise(step.operation >= Operation::Read ? 1 : 2) : Latency{};
}

}  // namespace datperf
