// Each loop posts first, and does its bookkeeping while the message is in flight.
#include <algorithm>
#include <atomic>
#include <vector>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

// Completions are collected this many messages late, when they no longer have to be waited for.
constexpr uint64_t kLag = 2;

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

// The client leads; `await_ball(turn)` returns when the other end's message of that turn is here.
template <typename Throw, typename AwaitBall, typename Tidy>
void ping_pong(const Link& link, uint64_t turns, Laps& laps, Throw throw_ball, AwaitBall await_ball,
               Tidy tidy) {
  const bool leads = link.is_client();
  link.control().barrier();
  for (uint64_t turn = 0; turn < turns; ++turn) {
    if (!leads) await_ball(turn);
    throw_ball(turn);
    if (leads) laps.mark();
    tidy(turn);
    if (turn >= kLag) link.await_request();
    if (leads) await_ball(turn);
  }
  for (uint64_t i = 0; i < std::min(turns, kLag); ++i) link.await_request();
}

void time_sends(const Link& link, uint64_t size, uint64_t turns, Laps& laps) {
  DAT_EP_HANDLE ep = link.ep();
  DAT_LMR_TRIPLET from = link.outgoing(size);
  DAT_LMR_TRIPLET into = link.incoming(size);
  for (uint64_t i = 0; i < std::min(turns, kLag); ++i) post_receive(ep, into);
  ping_pong(
      link, turns, laps, [&](uint64_t) { post_send(ep, from); }, [&](uint64_t) { link.await_receive(size); },
      [&](uint64_t turn) {
        if (turn + kLag < turns) post_receive(ep, into);
      });
}

// Each end makes no DAT call between its own write and the arrival of the last byte of the other's.
void time_writes(const Link& link, uint64_t size, uint64_t turns, Laps& laps) {
  Request write = link.request(Operation::Write, size);
  uint8_t& sent_flag = bytes_of(write.local)[size - 1];
  const std::atomic_ref<uint8_t> flag(bytes_of(link.incoming(size))[size - 1]);
  flag = UINT8_MAX;
  const auto throw_ball = [&](uint64_t turn) {
    sent_flag = static_cast<uint8_t>(turn);
    write.post();
  };
  const auto await_ball = [&](uint64_t turn) {
    Patience patience = link.patience();
    while (flag.load(std::memory_order_acquire) != static_cast<uint8_t>(turn)) patience.spin();
  };
  ping_pong(link, turns, laps, throw_ball, await_ball, [](uint64_t) {});
}

void time_reads(const Link& link, uint64_t size, uint64_t turns, Laps& laps) {
  if (!link.is_client()) return;
  Request read = link.request(Operation::Read, size);
  for (uint64_t turn = 0; turn < turns; ++turn) {
    read.post();
    laps.mark();
    link.await_request();
  }
}

}  // namespace

Latency measure_latency(const Link& link, const Step& step) {
  const uint64_t turns = step.count + 1;
  Laps laps(link.is_client() ? turns : 0);
  switch (step.operation) {
    case Operation::Send: time_sends(link, step.size, turns, laps); break;
    case Operation::Write: time_writes(link, step.size, turns, laps); break;
    case Operation::Read: time_reads(link, step.size, turns, laps); break;
  }
  link.control().barrier();
  return link.is_client() ? laps.summarise(step.operation == Operation::Read ? 1 : 2) : Latency{};
}

}  // namespace datperf
