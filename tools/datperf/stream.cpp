// Message rate and bandwidth. Sends are paced by credits, so that none finds the receiver unprepared: the
// server keeps two windows of receives posted, and sends a credit each time it has consumed one.
#include <algorithm>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

constexpr uint64_t kWindowsPosted = 2;
constexpr size_t kCreditSize = 1;

// Keeps at most a window of requests in flight, and asks for a completion only now and then.
class Pipeline {
 public:
  Pipeline(const Link& link, const Step& step)
      : link_(link), request_(link.request(step.operation, step.size)), total_(step.count) {}

  void post_until(uint64_t limit) {
    const uint64_t window = link_.plan().window;
    const uint64_t signal_every = link_.plan().signal_every;
    while (posted_ < limit) {
      while (posted_ - completed_ >= window) completed_ = link_.await_request_number();
      ++posted_;
      const bool signal = posted_ - signalled_ == signal_every || posted_ == total_;
      if (signal) signalled_ = posted_;
      request_.post(posted_, signal ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
    }
  }

  void drain() {
    while (completed_ < total_) completed_ = link_.await_request_number();
  }

 private:
  const Link& link_;
  Request request_;
  const uint64_t total_;
  uint64_t posted_ = 0;
  uint64_t signalled_ = 0;
  uint64_t completed_ = 0;
};

double time_sends(const Link& link, const Step& step) {
  const uint64_t window = link.plan().window;
  const uint64_t credits = (step.count + window - 1) / window;
  DAT_LMR_TRIPLET credit = link.incoming(kCreditSize);
  for (uint64_t i = 0; i < std::min(credits, kWindowsPosted); ++i) post_receive(link.ep(), credit);
  Pipeline pipeline(link, step);
  link.control().barrier();

  const auto start = Clock::now();
  for (uint64_t received = 0; received < credits; ++received) {
    pipeline.post_until(std::min(step.count, (received + kWindowsPosted) * window));
    link.await_receive(kCreditSize);
    if (received + kWindowsPosted < credits) post_receive(link.ep(), credit);
  }
  pipeline.drain();
  return seconds_since(start);
}

void absorb_sends(const Link& link, const Step& step) {
  const uint64_t window = link.plan().window;
  const uint64_t depth = kWindowsPosted * window;
  DAT_EP_HANDLE ep = link.ep();
  DAT_LMR_TRIPLET into = link.incoming(step.size);
  DAT_LMR_TRIPLET credit = link.outgoing(kCreditSize);
  for (uint64_t i = 0; i < std::min(step.count, depth); ++i) post_receive(ep, into);
  link.control().barrier();

  for (uint64_t first = 0; first < step.count; first += window) {
    for (uint64_t i = first, end = std::min(step.count, first + window); i < end; ++i) {
      link.await_receive(step.size);
      if (i + depth < step.count) post_receive(ep, into);
    }
    post_send(ep, credit);
    if (first > 0) link.await_request();  // The previous credit's.
  }
  link.await_request();
}

double time_one_sided(const Link& link, const Step& step) {
  Pipeline pipeline(link, step);
  const auto start = Clock::now();
  pipeline.post_until(step.count);
  pipeline.drain();
  return seconds_since(start);
}

}  // namespace

double measure_stream(const Link& link, const Step& step) {
  double seconds = 0;
  if (link.is_client()) {
    seconds = step.operation == Operation::Send ? time_sends(link, step) : time_one_sided(link, step);
  } else if (step.operation == Operation::Send) {
    absorb_sends(link, step);
  }
  link.control().barrier();
  return seconds;
}

}  // namespace datperf
