// Several threads make random calls on both ends of several connections. CheckedEnd judges the events, and
// this file the return codes and how it all ends. The seed fixes the choices, but not the schedule.
#include <algorithm>
#include <cinttypes>
#include <deque>

#include "test/reliability/checked_end.h"
#include "test/reliability/holdings.h"
#include "test/reliability/setup.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"

namespace reliability {
namespace {

using Phase = CheckedEnd::Phase;

constexpr size_t kRacingThreads = 4;
constexpr size_t kRacedConnections = 3;
constexpr int kCallsPerThread = 300;
constexpr DAT_TIMEOUT kLongestRacingWait = 500;

// A result that is always right, or one of `excused` if there is an excuse. Read the excuse after the call.
void judge(const char* call, DAT_RETURN result, bool excuse, std::initializer_list<DAT_RETURN> excused) {
  const DAT_RETURN type = DAT_GET_TYPE(result);
  if (type == DAT_SUCCESS || type == DAT_QUEUE_EMPTY) return;
  EXPECT_TRUE(excuse && std::count(excused.begin(), excused.end(), type) != 0)
      << call << " gave " << support::describe_result(result);
}

// An adapter, with one plain CNO and one that calls an agent.
struct Station {
  explicit Station(const std::string& name) : host(name) {}

  support::Host host;
  support::Cno plain{host.ia};
  support::Cno calling{host.ia};
  std::atomic<bool> closed = false;  // Set before the call, like the flags below.
};

struct RacedConnection {
  RacedConnection(const Station& active, const Station& passive, unsigned seed)
      : listener(passive.host.ia), pair(active.host, passive.host, seed) {}

  support::Listener listener;
  CheckedPair pair;
  std::atomic<bool> dialled = false;
  std::atomic<int> cuts = 0;  // Disconnects and rejects that have succeeded, or may yet.
  std::array<std::atomic<bool>, 2> freed{};
};

// One end of one connection, and the calls that can be made on it.
class Contestant {
 public:
  Contestant(std::array<Station, 2>& stations, RacedConnection& connection, size_t side)
      : station_(stations[side]),
        other_station_(stations[1 - side]),
        connection_(connection),
        side_(side),
        end_(side == 0 ? connection.pair.active : connection.pair.passive) {}

  CheckedEnd& end() const { return end_; }
  bool gone() const { return station_.closed || connection_.freed[side_]; }
  bool disturbed() const {
    return gone() || other_station_.closed || connection_.cuts != 0 || connection_.freed[1 - side_];
  }

  void advance_handshake(bool reject) const { side_ == 0 ? dial() : answer(reject); }

  void post_receive() const { judge_call("post_recv", end_.post_receive()); }

  void post_request(Operation operation) const {
    const bool connected = end_.phase() == Phase::Established;
    const DAT_RETURN result = end_.post_request(operation);
    if (DAT_GET_TYPE(result) != DAT_INVALID_STATE || (connected && !disturbed())) judge_call("post", result);
  }

  void take(Stream stream, DAT_TIMEOUT timeout) const { judge_call("wait", end_.take(stream, timeout)); }

  void wait_on_cno(DAT_TIMEOUT timeout) const {
    DAT_EVD_HANDLE evd = nullptr;
    const DAT_RETURN result = dat_cno_wait(station_.plain, timeout, &evd);
    // A wait is also aborted when the CNO loses its last EVD.
    if (DAT_GET_TYPE(result) != DAT_ABORT) judge("cno_wait", result, station_.closed, {DAT_INVALID_HANDLE});
  }

  void resize(Stream stream, DAT_COUNT length) const {
    judge_unless_in_wrong_state("evd_resize", dat_evd_resize(end_.evd(stream), length));
  }

  void repoint(Stream stream, size_t choice) const {
    const std::array<DAT_CNO_HANDLE, 3> cnos{nullptr, station_.plain, station_.calling};
    judge_call("evd_modify_cno", dat_evd_modify_cno(end_.evd(stream), cnos[choice % cnos.size()]));
  }

  void set_agent(DAT_OS_WAIT_PROXY_AGENT agent) const {
    judge_call("cno_modify_agent", dat_cno_modify_agent(station_.calling, agent));
  }

  void disconnect(DAT_CLOSE_FLAGS flags) const {
    ++connection_.cuts;
    const DAT_RETURN result = dat_ep_disconnect(end_.side().ep, flags);
    if (result != DAT_SUCCESS) --connection_.cuts;
    judge_unless_in_wrong_state("ep_disconnect", result);
  }

  // Other threads may be posting to the endpoint, or waiting on its EVDs.
  void free() const {
    if (connection_.freed[side_].exchange(true)) return;
    const DAT_RETURN result = dat_ep_free(end_.side().ep);
    judge("ep_free", result, station_.closed, {DAT_INVALID_HANDLE});
    for (const Stream stream : kStreams) {
      const DAT_RETURN evd_result = dat_evd_free(end_.evd(stream));
      judge("evd_free", evd_result, station_.closed, {DAT_INVALID_HANDLE});
    }
  }

  void close() const {
    if (!station_.closed.exchange(true)) MUST(dat_ia_close(station_.host.ia, DAT_CLOSE_ABRUPT_FLAG));
  }

  // After the race. Whether this end has come to rest with no help but answers and receives.
  bool wind_down() const {
    if (side_ == 1) answer(false);
    if (gone()) return true;
    end_.serve();
    // Nothing need tell a caller that nobody is there any more.
    if (other_station_.closed && end_.phase() == Phase::Pending) disconnect(DAT_CLOSE_ABRUPT_FLAG);
    const Phase phase = end_.phase();
    if (phase == Phase::Established) return end_.requests_idle() && !disturbed();
    return phase != Phase::Pending;
  }

 private:
  void judge_call(const char* call, DAT_RETURN result) const {
    judge(call, result, gone(), {DAT_INVALID_HANDLE, DAT_ABORT});
  }
  void judge_unless_in_wrong_state(const char* call, DAT_RETURN result) const {
    if (DAT_GET_TYPE(result) != DAT_INVALID_STATE) judge_call(call, result);
  }

  void dial() const {
    if (!connection_.dialled.exchange(true))
      judge_call("connect", end_.connect(connection_.listener.contact));
  }

  void answer(bool reject) const {
    DAT_EVENT event{};
    const DAT_RETURN result = dat_evd_dequeue(connection_.listener.evd, &event);
    judge_call("dequeue", result);
    if (result != DAT_SUCCESS) return;
    DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
    if (reject) {
      ++connection_.cuts;
    } else {
      const DAT_RETURN accepted = end_.accept(request);
      judge_call("cr_accept", accepted);
      if (accepted == DAT_SUCCESS) return;
    }
    judge_call("cr_reject", dat_cr_reject(request, 0, nullptr));
  }

  Station& station_;
  Station& other_station_;
  RacedConnection& connection_;
  size_t side_;
  CheckedEnd& end_;
};

struct RaceTally {
  uint64_t connections = 0;
  uint64_t requests = 0;
  std::atomic<uint64_t> agent_calls = 0;
};

class Race {
 public:
  Race(const std::string& adapter, unsigned seed, RaceTally& tally)
      : seed_(seed), tally_(tally), stations_{Station(adapter), Station(adapter)} {
    for (size_t i = 0; i < kRacedConnections; ++i) {
      RacedConnection& connection = connections_.emplace_back(stations_[0], stations_[1], seed + i);
      for (const size_t side : {0, 1}) contestants_.emplace_back(stations_, connection, side);
    }
  }
  Race(const Race&) = delete;
  Race& operator=(const Race&) = delete;
  ~Race() { dismiss_agents(); }

  void run() {
    // A handshake can outlast all the calls, so most connections have one before.
    Dice dice(seed_);
    for (RacedConnection& connection : connections_) {
      connection.dialled = !dice.one_in(2);
      if (connection.dialled) connection.pair.connect(connection.listener);
    }
    std::deque<support::Worker> threads;
    for (size_t i = 0; i < kRacingThreads; ++i) {
      threads.emplace_back([this, seed = dice.below(UINT32_MAX)] {
        Dice own_dice(seed);
        for (int call = 0; call < kCallsPerThread; ++call) make_call(own_dice);
      });
    }
    threads.clear();
    dismiss_agents();
    finish();
  }

 private:
  void make_call(Dice& dice) {
    const Contestant& contestant = contestants_[dice.below(contestants_.size())];
    const Stream stream = kStreams[dice.below(kStreams.size())];
    const unsigned roll = dice.below(1000);
    if (roll < 200) return contestant.post_receive();
    if (roll < 450) return contestant.post_request(kOperations[dice.below(kOperations.size())]);
    if (roll < 700) return contestant.take(stream, 0);
    if (roll < 800) return contestant.take(stream, 1 + dice.below(kLongestRacingWait));
    if (roll < 820) return contestant.wait_on_cno(dice.below(kLongestRacingWait));
    if (roll < 880) return contestant.advance_handshake(dice.one_in(10));
    if (roll < 910) return contestant.resize(stream, static_cast<DAT_COUNT>(2 + dice.below(64)));
    if (roll < 960) return contestant.repoint(stream, dice.below(3));
    if (roll < 997) return contestant.set_agent({this, dice.one_in(5) ? nullptr : agent});
    if (roll < 998)
      return contestant.disconnect(dice.one_in(2) ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG);
    if (roll < 999) return contestant.free();
    if (dice.one_in(3)) contestant.close();
  }

  // On the event thread.
  static void agent(DAT_PVOID self, DAT_EVD_HANDLE evd) {
    Race& race = *static_cast<Race*>(self);
    ++race.tally_.agent_calls;
    for (const Contestant& contestant : race.contestants_) {
      for (const Stream stream : kStreams) {
        if (contestant.end().evd(stream).get() != evd) continue;
        contestant.take(stream, 0);
        contestant.post_receive();
      }
    }
  }

  void dismiss_agents() const {
    for (const Contestant& contestant : contestants_) contestant.set_agent({});
  }

  void await_rest() const {
    const auto restless = [this] {
      return std::count_if(contestants_.begin(), contestants_.end(),
                           [](auto& one) { return !one.wind_down(); });
    };
    if (support::eventually([&] { return restless() == 0; })) return;
    for (size_t i = 0; i < contestants_.size(); ++i) {
      const Contestant& one = contestants_[i];
      EXPECT_TRUE(one.wind_down()) << "end " << i << " is stuck: " << one.end().text()
                                   << (one.disturbed() ? ", disturbed" : ", undisturbed");
    }
  }

  // A connection that nobody has touched is still whole, and is ended now.
  void finish() {
    await_rest();
    for (size_t i = 0; i < contestants_.size(); i += 2) {
      if (!connections_[i / 2].dialled || contestants_[i].disturbed()) continue;
      for (const CheckedEnd* end : {&contestants_[i].end(), &contestants_[i + 1].end()}) {
        EXPECT_TRUE(end->phase() == Phase::Established && !end->has_failure()) << "connection " << i / 2;
      }
      contestants_[i].disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    }
    await_rest();
    for (size_t i = 0; i < contestants_.size(); ++i) check_ending(contestants_[i], contestants_[i ^ 1].end());
  }

  void check_ending(const Contestant& contestant, const CheckedEnd& other) {
    CheckedEnd& end = contestant.end();
    tally_.connections += end.was_established() ? 1 : 0;
    tally_.requests += end.requests_done();
    if (contestant.gone() || end.phase() != Phase::Over) return;
    end.expect_all_completed();
    end.expect_written_bytes_right();
    EXPECT_GE(end.messages_received(), other.messages_sent()) << "a completed send was not received";
  }

  unsigned seed_;
  RaceTally& tally_;
  std::array<Station, 2> stations_;
  std::deque<RacedConnection> connections_;
  std::vector<Contestant> contestants_;  // The active end of a connection, then its passive end.
};

ADAPTER_SUITE(Races, support::AdapterTest);

TEST_P(Races, RandomCallsFromSeveralThreadsKeepEveryPromise) {
  constexpr size_t kHeapSlack = 64 << 10;
  const Quiet quiet;
  const QuickToGiveUp impatient;
  const support::ScopedVariable short_drain("DAPL_DRAIN_TIME_MS", "2");
  const unsigned first_seed = chosen_seed();
  const int count = rounds(in_lab() ? support::scaled(4, 100) : support::scaled(60, 3000));
  RaceTally tally;
  std::optional<Holdings> start;
  for (int round = 0; round < count && !HasFailure(); ++round) {
    SCOPED_TRACE("DAT_TEST_SEED=" + std::to_string(first_seed + round));
    Race(adapter_name(), first_seed + round, tally).run();
    if (!start) start = Holdings::settled();
    start->expect_return_with_heap(kHeapSlack);
  }
  std::printf("%d rounds: %" PRIu64 " ends established, %" PRIu64 " requests done, %" PRIu64 " agent calls\n",
              count, tally.connections, tally.requests, tally.agent_calls.load());
  EXPECT_GT(tally.requests, 0U);
}

}  // namespace
}  // namespace reliability
