// The peer is killed or stopped at each stage of a connection. A timer sends the signal a random moment
// after the stage, so it also strikes inside the library's calls and between the messages of a handshake.
#include <csignal>
#include <ctime>

#include "test/reliability/checked_end.h"
#include "test/reliability/holdings.h"
#include "test/reliability/setup.h"
#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace reliability {
namespace {

// Where the victim is when its timer starts. For a passive one, Calling and Answering have a request in hand.
enum class Stage { Ready, Calling, Answering, Connected, Transferring };
// What happens to the victim, and what the survivor then does.
enum class Fate { Killed, StoppedAndLeft, StoppedAndResumed };
constexpr int kStageCount = 5;
constexpr int kFateCount = 3;
constexpr int kPlotCount = 2 * kStageCount * kFateCount;

struct Plot {
  bool victim_is_active;
  Stage stage;
  Fate fate;
  long delay_ns;
  unsigned seed;

  std::string text() const {
    return std::string(victim_is_active ? "active" : "passive") + " victim, stage " +
           std::to_string(static_cast<int>(stage)) + ", fate " + std::to_string(static_cast<int>(fate)) +
           ", after " + std::to_string(delay_ns) + " ns";
  }
};

struct Whereabouts {
  support::Contact contact;
  DAT_RMR_TRIPLET target;
};

// What both processes do: connect or accept, and then stream.
class Party {
 public:
  Party(const support::Host& host, unsigned seed, const support::Channel& other)
      : listener_(host.ia), end_(host, seed) {
    other.tell(Whereabouts{listener_.contact, end_.target()});
    const auto theirs = other.hear<Whereabouts>();
    contact_ = theirs.contact;
    end_.aim_at(theirs.target);
  }

  CheckedEnd& end() { return end_; }
  CheckedEnd::Phase phase() const { return end_.phase(); }
  void connect() { MUST(end_.connect(contact_)); }

  bool has_request() {
    if (!request_) request_ = listener_.evd.dequeue();
    return request_.has_value();
  }
  void accept() { MUST(end_.accept(request_->event_data.cr_arrival_event_data.cr_handle)); }

  // Streams, with short sleeps in the library, until the condition holds.
  void run_until(const char* what, const std::function<bool()>& condition) {
    constexpr DAT_TIMEOUT kNap = 200;
    const auto start = support::Clock::now();
    while (!condition()) {
      if (support::microseconds_since(start) > support::event_timeout())
        support::fail(std::string("no ") + what + ": " + end_.text());
      if (phase() == CheckedEnd::Phase::Unused && has_request()) accept();
      end_.stream();
      end_.take(phase() == CheckedEnd::Phase::Established ? Stream::Requests : Stream::Connection, kNap);
    }
  }

 private:
  support::Listener listener_;
  CheckedEnd end_;
  support::Contact contact_;
  std::optional<DAT_EVENT> request_;
};

void signal_self_after(int number, long delay_ns) {
  if (delay_ns == 0) return support::check_system_call(raise(number) == 0, "raise");
  sigevent event{.sigev_signo = number, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer{};
  const itimerspec delay{.it_value = {.tv_nsec = delay_ns}};
  support::check_system_call(
      timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &delay, nullptr) == 0,
      "timer");
}

CHILD_ROLE(victim) {
  const auto plot = parent.hear<Plot>();
  const auto reach = [&](Stage stage) {
    if (stage == plot.stage) signal_self_after(plot.fate == Fate::Killed ? SIGKILL : SIGSTOP, plot.delay_ns);
  };
  const support::Host host(argument);
  Party party(host, plot.seed, parent);
  const auto over = [&] { return party.phase() == CheckedEnd::Phase::Over; };
  reach(Stage::Ready);
  if (plot.victim_is_active) {
    party.connect();
    reach(Stage::Calling);
    parent.hear<bool>();
  } else {
    ASSERT_TRUE(support::eventually([&] { return party.has_request(); }));
    reach(Stage::Calling);
    party.accept();
  }
  reach(Stage::Answering);
  party.run_until("outcome", [&] { return party.phase() != CheckedEnd::Phase::Pending; });
  reach(Stage::Connected);
  party.run_until("progress", [&] { return party.end().requests_done() > 8 || over(); });
  reach(Stage::Transferring);
  party.run_until("closing event", over);
  party.end().expect_all_completed();
  party.end().expect_written_bytes_right();
}

// One plot, from the side of the process that lives.
class Survivor {
 public:
  Survivor(const support::Host& host, support::Child& victim, const Plot& plot)
      : victim_(victim), plot_(plot), party_(host, plot.seed, victim) {}

  void play() {
    if (plot_.victim_is_active) {
      party_.run_until("request", [&] { return party_.phase() != CheckedEnd::Phase::Unused || struck(); });
      tell_victim_of_accept();
    } else {
      party_.connect();
    }
    party_.run_until("signal", [&] { return struck(); });
    switch (plot_.fate) {
      case Fate::Killed: return outlive();
      case Fate::StoppedAndLeft: return leave();
      case Fate::StoppedAndResumed: return carry_on();
    }
  }

 private:
  bool struck() const {
    return support::task_state(victim_.pid()) == (plot_.fate == Fate::Killed ? 'Z' : 'T');
  }
  bool begun() const { return party_.phase() != CheckedEnd::Phase::Unused; }

  void tell_victim_of_accept() const {
    try {
      victim_.tell(true);
    } catch (const std::exception&) {
      if (plot_.fate != Fate::Killed) throw;
    }
  }

  void await_closing() {
    party_.run_until("closing event", [&] { return party_.phase() == CheckedEnd::Phase::Over; });
    party_.end().expect_all_completed();
    party_.end().expect_written_bytes_right();
  }

  // The attempt or the connection ends with no help but the requests that go on being posted.
  void outlive() {
    EXPECT_EQ(victim_.wait(), 128 + SIGKILL);
    if (begun()) await_closing();
  }

  // No call waits for the victim, and when it wakes it cannot touch memory that has been freed.
  void leave() {
    support::Side& side = party_.end().side();
    if (!begun()) return;
    side.ep.disconnect();
    await_closing();
    side.buffer.free();
    side.buffer.clear();
    victim_.resume();
    // A request that was given up may never reach its consumer.
    if (plot_.victim_is_active || plot_.stage != Stage::Ready) {
      EXPECT_EQ(victim_.wait(), 0);
    }
    EXPECT_TRUE(side.buffer.is_zero()) << "the peer wrote to freed memory";
  }

  // A pause costs nothing.
  void carry_on() {
    constexpr uint64_t kMoreRequests = 24;
    CheckedEnd& end = party_.end();
    const uint64_t done = end.requests_done();
    victim_.resume();
    party_.run_until("progress", [&] {
      return end.requests_done() > done + kMoreRequests || party_.phase() == CheckedEnd::Phase::Over;
    });
    ASSERT_TRUE(party_.phase() == CheckedEnd::Phase::Established && !end.has_failure());
    end.side().ep.disconnect();
    await_closing();
    EXPECT_EQ(victim_.wait(), 0);
  }

  support::Child& victim_;
  const Plot& plot_;
  Party party_;
};

// The three counts have no common factor, so any kPlotCount numbers in a row give every combination.
Plot make_plot(unsigned number) {
  Dice dice(number);
  // From a microsecond to about the length of a handshake, or at once.
  const long longest = in_lab() ? 20'000'000 : 1'000'000;
  return {.victim_is_active = number % 2 == 0,
          .stage = static_cast<Stage>(number % kStageCount),
          .fate = static_cast<Fate>(number % kFateCount),
          .delay_ns = dice.one_in(4) ? 0L : 1000L + dice.below(longest >> dice.below(6)),
          .seed = number};
}

ADAPTER_SUITE(FailingPeers, support::AdapterTest);

TEST_P(FailingPeers, KilledOrStoppedAtAnyStageCostOnlyTheirConnection) {
  constexpr size_t kHeapSlack = 128 << 10;
  const Quiet quiet;
  const QuickToGiveUp impatient;
  const unsigned first = chosen_seed();
  const int count =
      rounds(in_lab() ? support::scaled(2 * kStageCount, 100) : support::scaled(2 * kPlotCount, 1000));
  // One adapter outlives them all, so what they leave behind adds up.
  const support::Host host(adapter_name());
  std::optional<Holdings> start;
  for (int round = 0; round < count && !HasFailure(); ++round) {
    const Plot plot = make_plot(first + round);
    SCOPED_TRACE("DAT_TEST_SEED=" + std::to_string(plot.seed) + ": " + plot.text());
    {
      support::Child victim("victim", adapter_name());
      victim.tell(plot);
      try {
        Survivor(host, victim, plot).play();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    }
    if (!start) start = Holdings::settled();
  }
  start->expect_return_with_heap(kHeapSlack);
}

}  // namespace
}  // namespace reliability
