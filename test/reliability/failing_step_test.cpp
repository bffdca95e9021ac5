// Each allocation and system call in the life of an adapter fails in turn, and so does each descriptor.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "test/reliability/holdings.h"
#include "test/reliability/interposer.h"
#include "test/reliability/life.h"
#include "test/reliability/setup.h"
#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace reliability {
namespace {

class FailingStep final : public Mishap {
 public:
  FailingStep(StepPath path, long number) { fail_step(path, number); }
  ~FailingStep() { fail_no_step(); }

  bool has_struck() const override { return failed_function() != nullptr; }
};

class NoMishap final : public Mishap {
 public:
  bool has_struck() const override { return false; }
};

// Leaves room for only so many more descriptors. It has struck once the log names the limit.
class DescriptorLimit final : public Mishap {
 public:
  explicit DescriptorLimit(int room) {
    const std::vector<int> open = support::open_descriptors();
    int limit = 0;
    for (; room > 0 || std::count(open.begin(), open.end(), limit) != 0; ++limit) {
      if (std::count(open.begin(), open.end(), limit) == 0) --room;
    }
    words_ = "RLIMIT_NOFILE is " + std::to_string(limit);
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit lowered{static_cast<rlim_t>(limit), usual_.rlim_max};
    support::check_system_call(setrlimit(RLIMIT_NOFILE, &lowered) == 0, "setrlimit");
  }
  ~DescriptorLimit() { remedy(); }

  bool has_struck() const override { return log().find(words_) != std::string::npos; }
  void remedy() override { setrlimit(RLIMIT_NOFILE, &usual_); }

  // Capture::text would need a descriptor.
  static std::string log() {
    std::string text(8192, '\0');
    text.resize(std::max<ssize_t>(pread(STDERR_FILENO, text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  const support::Capture capture_{STDERR_FILENO};
  std::string words_;
  rlimit usual_{};
};

// Gives what went wrong, if anything did.
std::string complaint_about(const std::string& adapter, Mishap& mishap, int& reported) {
  try {
    const auto start = support::Clock::now();
    reported += live_through(adapter, mishap) ? 1 : 0;
    return support::microseconds_since(start) > support::event_timeout() ? "a call has stalled" : "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

class FailingSteps : public support::AdapterTest {
 protected:
  // The libraries keep some things from their first use on.
  FailingSteps() {
    NoMishap none;
    live_through(adapter_name(), none);
    start_ = Holdings::settled();
  }

  void sweep(StepPath path) {
    std::map<std::string, int> failures;
    const std::optional<unsigned> only = number_in_environment("DAT_TEST_STEP");
    for (long step = only.value_or(0); const char* function = reach(path, step); ++step) {
      ++failures[function];
      if (only) return;
    }
    for (const auto& [function, count] : failures) std::printf("%s %d, ", function.c_str(), count);
    std::printf("of which %d reached the consumer\n", reported_);
    EXPECT_FALSE(failures.empty());
  }

  Holdings start_{};
  int reported_ = 0;

 private:
  // A call that holds a lock does the event thread's work on it, so how much is left to that thread varies
  // from one life to the next, and may be nothing.
  const char* reach(StepPath path, long step) {
    const char* function = nullptr;
    int lives_left = path == EventThreadSteps ? 5 : 1;
    support::eventually(
        [&] { return (function = survive(path, step)) != nullptr || (step != 0 && --lives_left == 0); });
    return function;
  }

  // Gives the function that failed, or null if a life has fewer steps.
  const char* survive(StepPath path, long step) {
    // A failure path may set something up on its first use. A leak comes again.
    constexpr int kTries = 3;
    long leaked = 0;
    std::string complaint;
    for (int i = 0; i < kTries && (i == 0 || leaked > 0) && complaint.empty(); ++i) {
      const long blocks = live_blocks();
      FailingStep mishap(path, step);
      complaint = complaint_about(adapter_name(), mishap, reported_);
      leaked = complaint.empty() ? live_blocks() - blocks : 0;
    }
    const char* function = failed_function();
    SCOPED_TRACE("DAT_TEST_STEP=" + std::to_string(step) + ", " + (function != nullptr ? function : "none"));
    EXPECT_EQ(complaint, "");
    EXPECT_LE(leaked, 0) << "blocks of memory";
    start_.expect_return();
    if (HasFailure()) start_ = Holdings::now();
    return function;
  }

  const Quiet quiet_;
  const QuickToGiveUp impatient_;
};
ON_EVERY_ADAPTER(FailingSteps);

TEST_P(FailingSteps, OfTheCallerGiveAnErrorLeakNothingAndCanBeRepeated) {
  sweep(CallersSteps);
  EXPECT_GT(reported_, 0);
}

TEST_P(FailingSteps, OfTheEventThreadGiveAnEventLeakNothingAndCanBeRepeated) { sweep(EventThreadSteps); }

TEST_P(FailingSteps, ForLackOfDescriptorsNameTheLimitAndPass) {
  const support::ScopedVariable explained("DAPL_DBG_TYPE", "3");
  bool struck = true;
  for (int room = 0; struck; ++room) {
    SCOPED_TRACE("with room for " + std::to_string(room));
    std::string complaint;
    {
      DescriptorLimit limit(room);
      complaint = complaint_about(adapter_name(), limit, reported_);
      struck = limit.has_struck() || !complaint.empty();
      if (!complaint.empty()) complaint += "\n" + DescriptorLimit::log();
    }
    EXPECT_EQ(complaint, "");
    start_.expect_return();
    ASSERT_LT(room, 100);
  }
  EXPECT_GT(reported_, 3);
}

}  // namespace
}  // namespace reliability
