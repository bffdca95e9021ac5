// Message rate and bandwidth. Sends are paced by credits, so that none finds the receiver unprepared: the
// server keeps two windows of receives posted, and sends a credit each time it has consumed one.
#include <algorithm>
#include <cstring>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

constexpr uint64_t kWindowsPosted = 2;
constexpr size_t kCreditSize = 1;

// Where the messages of a stream lie. If they are touched they take turns between places, so that none is
// written or read while it is in flight, and the window shrinks to fit.
class Places {
 public:
  Places(const Side& side, const Step& step)
      : touching_(step.kind == Step::Kind::BandwidthTouching || step.kind == Step::Kind::TwoWayTouching),
        stride_(touching_ ? (step.size + kLine - 1) / kLine * kLine : 0),
        end_(touching_ ? side.slots_size() / stride_ * stride_ : 0),
        count_(touching_ ? end_ / stride_ : UINT64_MAX) {}

  uint64_t count() const { return count_; }
  // The offset of the next message.
  size_t next() {
    const size_t offset = offset_;
    offset_ = offset + stride_ == end_ ? 0 : offset + stride_;
    return offset;
  }

  void write(const DAT_LMR_TRIPLET& place, uint64_t message) const {
    if (touching_) std::memset(bytes_of(place), static_cast<uint8_t>(message), place.segment_length);
  }
  // Brings every cache line of the next message to this processor.
  void read_next(const DAT_LMR_TRIPLET& first) {
    if (!touching_) return;
    const volatile uint8_t* const bytes = bytes_of(first) + next();
    for (size_t i = 0; i < first.segment_length; i += kLine) bytes[i];
  }

 private:
  static constexpr size_t kLine = 64;

  bool touching_;
  size_t stride_;
  size_t end_;
  uint64_t count_;
  size_t offset_ = 0;
};

uint64_t credit_window(const Side& side, const Step& step) {
  return std::min(side.plan().window, Places(side, step).count() / kWindowsPosted);
}

// Keeps at most a window of requests in flight, and asks for a completion only now and then.
class Pipeline {
 public:
  Pipeline(const Side& side, const Step& step)
      : side_(side),
        first_(side.request(step.operation, step.size)),
        posting_(side, step),
        reading_(side, step),
        window_(std::min(side.plan().window, posting_.count())),
        signal_every_(std::min(side.plan().signal_every, posting_.count() / 2)),
        total_(step.count) {}

  void post_until(uint64_t limit) {
    Request request = first_;
    while (posted_ < limit) {
      while (posted_ - completed_ >= window_) complete_some();
      ++posted_;
      const size_t offset = posting_.next();
      request.local.virtual_address = first_.local.virtual_address + offset;
      request.remote.virtual_address = first_.remote.virtual_address + offset;
      if (request.operation != Operation::Read) posting_.write(request.local, posted_);
      const bool signal = posted_ - signalled_ == signal_every_ || posted_ == total_;
      if (signal) signalled_ = posted_;
      request.post(posted_, signal ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
    }
  }

  void drain() {
    while (completed_ < total_) complete_some();
  }

 private:
  void complete_some() {
    const uint64_t newest = side_.await_request_number();
    for (; first_.operation == Operation::Read && completed_ < newest; ++completed_)
      reading_.read_next(first_.local);
    completed_ = newest;
  }

  const Side& side_;
  const Request first_;
  Places posting_;
  Places reading_;
  const uint64_t window_;
  const uint64_t signal_every_;
  const uint64_t total_;
  uint64_t posted_ = 0;
  uint64_t signalled_ = 0;
  uint64_t completed_ = 0;
};

double time_sends(const Side& side, const Step& step) {
  const uint64_t window = credit_window(side, step);
  const uint64_t credits = (step.count + window - 1) / window;
  DAT_LMR_TRIPLET credit = side.incoming(kCreditSize);
  for (uint64_t i = 0; i < std::min(credits, kWindowsPosted); ++i) post_receive(side.ep(), credit);
  Pipeline pipeline(side, step);
  side.barrier();

  const auto start = Clock::now();
  for (uint64_t received = 0; received < credits; ++received) {
    pipeline.post_until(std::min(step.count, (received + kWindowsPosted) * window));
    side.await_receive(kCreditSize);
    if (received + kWindowsPosted < credits) post_receive(side.ep(), credit);
  }
  pipeline.drain();
  return seconds_since(start);
}

// Keeps two windows of receives posted.
class Receiver {
 public:
  Receiver(const Side& side, const Step& step)
      : side_(side),
        first_(side.incoming(step.size)),
        posting_(side, step),
        reading_(side, step),
        unposted_(step.count) {
    for (uint64_t i = 0; i < kWindowsPosted * credit_window(side, step); ++i) post_next();
  }

  void take_one() {
    side_.await_receive(first_.segment_length);
    reading_.read_next(first_);
    post_next();
  }

 private:
  void post_next() {
    if (unposted_ == 0) return;
    --unposted_;
    DAT_LMR_TRIPLET into = first_;
    into.virtual_address += posting_.next();
    post_receive(side_.ep(), into);
  }

  const Side& side_;
  const DAT_LMR_TRIPLET first_;
  Places posting_;
  Places reading_;
  uint64_t unposted_;
};

void absorb_sends(const Side& side, const Step& step) {
  const uint64_t window = credit_window(side, step);
  DAT_LMR_TRIPLET credit = side.outgoing(kCreditSize);
  Receiver receiver(side, step);
  side.barrier();

  for (uint64_t first = 0; first < step.count; first += window) {
    for (uint64_t i = first, end = std::min(step.count, first + window); i < end; ++i) receiver.take_one();
    post_send(side.ep(), credit);
    if (first > 0) side.await_request();  // The previous credit's.
  }
  side.await_request();
}

double time_one_sided(const Side& side, const Step& step) {
  Pipeline pipeline(side, step);
  const auto start = Clock::now();
  pipeline.post_until(step.count);
  pipeline.drain();
  return seconds_since(start);
}

// Each end sends at most a window more than it has received, so the peer's messages serve as its credits.
double time_sends_both_ways(const Side& side, const Step& step) {
  const uint64_t window = credit_window(side, step);
  Receiver receiver(side, step);
  Pipeline pipeline(side, step);
  side.barrier();

  const auto start = Clock::now();
  for (uint64_t received = 0; received < step.count; ++received) {
    pipeline.post_until(std::min(step.count, received + window));
    receiver.take_one();
  }
  pipeline.drain();
  return seconds_since(start);
}

}  // namespace

double measure_two_way(const Side& side, const Step& step) {
  side.barrier();
  const double seconds =
      step.operation == Operation::Send ? time_sends_both_ways(side, step) : time_one_sided(side, step);
  const auto nanoseconds = static_cast<uint64_t>(seconds * 1e9);
  const uint64_t slower = std::max(nanoseconds, side.control().exchange(nanoseconds));
  side.barrier();
  return static_cast<double>(slower) / 1e9;
}

double measure_stream(const Side& side, const Step& step) {
  reset_atomic_word(side, step);
  double seconds = 0;
  if (side.is_client()) {
    seconds = step.operation == Operation::Send ? time_sends(side, step) : time_one_sided(side, step);
  } else if (step.operation == Operation::Send) {
    absorb_sends(side, step);
  }
  side.barrier();
  check_atomic_word(side, step, step.count);
  return seconds;
}

}  // namespace datperf
