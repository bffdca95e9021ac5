// UD CM's handshake in a simulation: exactly one outcome on each side, whatever the network does.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "test/cm/simulation.h"
#include "test/cm/wire.h"
#include "test/support/scoped_variable.h"

namespace simulation {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHop = 10us;

struct World {
  explicit World(uint64_t seed = 1) : network(seed) {
    server.on_request = [](Side& side) { side.accept("yes"); };
  }

  // From now on, notes what is sent.
  void record(const std::function<bool(const Message&)>& lose = [](const Message&) { return false; }) {
    network.fate = [this, lose](const Message& message) {
      sent.push_back(message);
      times.push_back(network.now());
      return lose(message) ? Fate{} : Fate{kHop};
    };
  }

  Network network;
  Node& server = network.add_node();
  Node& client = network.add_node();
  std::vector<Message> sent;
  std::vector<TimePoint> times;
};

struct Story {
  const char* name;
  bool datagram;
  std::function<void(World&)> prepare;
  std::function<void(World&, Side& active)> act;
  const char* active_events;
  const char* active_data;
  const char* passive_events;  // null: no request is seen
};

void stay(World& /*world*/) {}
void watch(World& /*world*/, Side& /*active*/) {}

void later(World& world, Side& side) {
  side.on_established = [&] { world.network.after(30s, [&] { side.release(); }); };
}

const Story kStories[] = {
    {"the active side disconnects", false, stay, later, "E", "yes", "ED"},
    {"it disconnects at once", false, stay,
     [](World&, Side& active) { active.on_established = [&] { active.release(); }; }, "E", "yes", "ED"},
    {"the passive side disconnects", false,
     [](World& world) {
       world.server.on_request = [&](Side& side) {
         later(world, side);
         side.accept("yes");
       };
     },
     watch, "ED", "yes", "E"},
    {"the disconnects cross", false, stay,
     [](World& world, Side& active) {
       world.network.after(30s, [&] {
         active.release();
         world.server.requests.at(0).release();
       });
     },
     "E", "yes", "E"},
    {"the consumer is slow", false,
     [](World& world) {
       world.server.on_request = [&](Side& side) { world.network.after(20s, [&] { side.accept("yes"); }); };
     },
     later, "E", "yes", "ED"},
    {"the consumer rejects", false,
     [](World& world) { world.server.on_request = [](Side& side) { side.reject("no"); }; }, watch, "C", "no",
     ""},
    {"the provider refuses", false,
     [](World& world) { world.server.on_request = [](Side& side) { side.release(); }; }, watch, "P", "", ""},
    {"nobody listens", false, [](World& world) { world.server.on_request = nullptr; }, watch, "P", "",
     nullptr},
    {"datagram endpoints meet", true, stay, watch, "E", "yes", "E"},
};

void tell(const Story& story, World& world) {
  story.prepare(world);
  Side& active = world.client.connect(world.server, "hello", story.datagram);
  story.act(world, active);
  world.network.run();

  EXPECT_EQ(active.events, story.active_events);
  EXPECT_EQ(active.data, story.active_data);
  ASSERT_EQ(world.server.requests.size(), story.passive_events != nullptr ? 1U : 0U);
  for (const Side& passive : world.server.requests) {
    EXPECT_EQ(passive.events, story.passive_events);
    EXPECT_EQ(passive.data, "hello");
  }
  EXPECT_EQ(world.network.exchanges(), 0U);
}

// Each pair of a story's first messages meets each pair of fates. The delays make them overtake each other.
TEST(Machine, EachMessageCanBeLostRepeatedDelayedAndReordered) {
  const Fate fates[] = {{}, {kHop, kHop}, {3s}, {kHop, 40s}};
  constexpr int kMessages = 7;
  for (const Story& story : kStories) {
    for (int pair = 0; pair < kMessages * kMessages; ++pair) {
      const int first = pair / kMessages;
      const int second = pair % kMessages;
      for (size_t choice = 0; first <= second && choice < std::size(fates) * std::size(fates); ++choice) {
        World world(pair);
        int count = 0;
        world.network.fate = [&](const Message&) {
          const int index = count++;
          if (index == first) return fates[choice / std::size(fates)];
          return index == second ? fates[choice % std::size(fates)] : Fate{kHop};
        };
        tell(story, world);
        ASSERT_FALSE(HasFailure()) << story.name << ": messages " << first << " and " << second << ", fates "
                                   << choice;
      }
    }
  }
}

// Loses one in twenty, repeats one in twenty, and holds back one in ten for up to two seconds.
void make_unreliable(Network& network) {
  network.fate = [&](const Message&) {
    Fate fate(network.random(20) == 0 ? 0 : network.random(20) == 0 ? 2 : 1);
    for (Duration& delay : fate)
      delay = network.random(network.random(10) == 0 ? Duration(2s) : Duration(1ms));
    return fate;
  };
}

TEST(Machine, EveryStoryEndsWellOnAnUnreliableNetwork) {
  for (const Story& story : kStories) {
    for (uint64_t seed = 0; seed < 200; ++seed) {
      World world(seed);
      make_unreliable(world.network);
      tell(story, world);
      ASSERT_FALSE(HasFailure()) << story.name << ", seed " << seed;
    }
  }
}

TEST(Machine, TenThousandPeersConnectToOneAtFivePercentLoss) {
  constexpr size_t kPeers = 10'000;
  Network network(2024);
  make_unreliable(network);
  Node& server = network.add_node(dapl::ucm::Tuning::from_settings().memory);
  const auto is_rejected = [](size_t rank) { return rank % 10 == 0; };
  const auto is_datagram = [](size_t rank) { return rank % 7 == 0; };
  server.on_request = [&](Side& side) {
    network.after(network.random(Duration(5s)), [&] {
      is_rejected(std::stoul(side.data)) ? side.reject("no " + side.data) : side.accept("yes " + side.data);
    });
  };
  std::vector<Side*> actives;
  for (size_t rank = 0; rank < kPeers; ++rank) {
    Side& active = network.add_node(1).connect(server, std::to_string(rank), is_datagram(rank));
    active.on_established = [&] { network.after(network.random(Duration(10s)), [&] { active.release(); }); };
    actives.push_back(&active);
  }
  network.run();

  std::set<size_t> ranks;
  for (const Side& passive : server.requests) {
    const size_t rank = std::stoul(passive.data);
    ASSERT_TRUE(ranks.insert(rank).second) << "a second request from " << rank;
    ASSERT_EQ(passive.events, is_rejected(rank) ? "" : is_datagram(rank) ? "E" : "ED") << rank;
    ASSERT_EQ(actives[rank]->events, is_rejected(rank) ? "C" : "E") << rank;
    ASSERT_EQ(actives[rank]->data, (is_rejected(rank) ? "no " : "yes ") + passive.data);
  }
  EXPECT_EQ(ranks.size(), kPeers);
  EXPECT_GT(server.counters[DCNT_IA_CM_ERR_REP_RETRY], kPeers / 20);
  EXPECT_EQ(network.exchanges(), 0U);
}

TEST(Machine, MessagesAreAddressedAsOfaDaplMatchesThem) {
  World world;
  world.record();
  Side& active = world.client.connect(world.server, "hello", false, 0x7f0000 | kService);
  later(world, active);
  world.network.run();

  ASSERT_EQ(world.sent.size(), 5U);
  const Message& request = world.sent[0];
  const Message& reply = world.sent[1];
  EXPECT_EQ(request.source_port & 0xffff, request.sender_id & 0xffff);
  EXPECT_EQ(request.destination_port, 0x7f0000U | kService);
  EXPECT_EQ(request.receiver_id, 0U);
  EXPECT_EQ(reply.receiver, request.sender);
  const Op ops[] = {Op::Request, Op::Reply, Op::ReadyToUse, Op::DisconnectRequest, Op::DisconnectReply};
  for (size_t i = 1; i < world.sent.size(); ++i) {
    const Message& message = world.sent[i];
    const bool forward = i == 2 || i == 3;
    EXPECT_EQ(message.op, ops[i]);
    EXPECT_EQ(forward ? message.source_port : message.destination_port, request.source_port);
    EXPECT_EQ(forward ? message.destination_port : message.source_port, request.destination_port);
    EXPECT_EQ(forward ? message.sender_id : message.receiver_id, request.sender_id);
    EXPECT_EQ(forward ? message.receiver_id : message.sender_id, reply.sender_id);
    EXPECT_EQ(message.data.view().size(), i == 1 ? 3U : 0U);
  }
}

TEST(Machine, RepeatsAreCountedBackOffWithJitterAndEnd) {
  std::set<Duration> first_waits;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    World world(seed);
    world.record([](const Message&) { return true; });
    const Side& active = world.client.connect(world.server, "hello");
    world.network.run();

    EXPECT_EQ(active.events, "U");
    ASSERT_EQ(std::ranges::count(world.sent, Op::Request, &Message::op), 10);
    for (size_t i = 1; i < 10; ++i) {
      const Duration nominal = 800ms * (1 << (i - 1));
      EXPECT_EQ(world.sent[i].repeats, i);
      EXPECT_GE(world.times[i] - world.times[i - 1], nominal * 3 / 4);
      EXPECT_LE(world.times[i] - world.times[i - 1], nominal * 5 / 4);
    }
    first_waits.insert(world.times[1] - world.times[0]);
  }
  EXPECT_GT(first_waits.size(), 15U);
}

TEST(Machine, TheDefaultsFollowTheSizeOfTheJob) {
  using dapl::ucm::Tuning;
  EXPECT_EQ(Tuning::from_settings().reply_wait, 800ms);
  const support::ScopedVariable nodes("DAPL_NETWORK_NODES", "33");
  const support::ScopedVariable own_choice("DAPL_UCM_RTU_TIME", "900");
  const Tuning large = Tuning::from_settings();
  EXPECT_EQ(large.reply_wait, 16s);
  EXPECT_EQ(large.ready_wait, 900ms);
  EXPECT_EQ(large.disconnect_wait, 400ms);
  EXPECT_EQ(large.queue_size, 5000U);
  const support::ScopedVariable ranks("DAPL_NETWORK_PROCESS_NUM", "1024");
  EXPECT_EQ(Tuning::from_settings().queue_size, 2048U);
  const support::ScopedVariable threshold("DAPL_NETWORK_TRESHOLD", "1023");
  EXPECT_EQ(Tuning::from_settings().queue_size, 5000U);
}

TEST(Machine, ALargeJobWaitsHoursForItsAcceptor) {
  const support::ScopedVariable ranks("DAPL_NETWORK_PROCESS_NUM", "2048");
  for (const Duration lateness : {Duration(10min), Duration(3h)}) {
    World world;
    world.server.on_request = [&](Side& side) { world.network.after(lateness, [&] { side.accept("yes"); }); };
    const Side& active = world.client.connect(world.server, "hello");
    world.network.run();
    EXPECT_EQ(active.events, "E");
  }
}

TEST(Machine, AnAcceptOfAnAbandonedRequestFailsAtOnce) {
  for (const bool datagram : {false, true}) {
    World world;
    world.server.on_request = [](Side&) {};
    Side& active = world.client.connect(world.server, "hello", datagram);
    world.network.run_for(1ms);
    world.record([](const Message&) { return true; });
    active.release();
    world.record();
    Side& passive = world.server.requests.at(0);
    passive.accept("yes");
    world.network.run_for(2 * kHop);
    EXPECT_EQ(world.sent.back().op, Op::ProviderReject);
    EXPECT_EQ(passive.events, "W");
    EXPECT_EQ(active.events, "");
  }
}

TEST(Machine, AnAcceptorWhosePeerHasDiedGivesUp) {
  World world;
  world.record([](const Message& message) { return message.op != Op::Request; });
  world.client.connect(world.server, "hello");
  world.network.run();
  ASSERT_EQ(world.server.requests.size(), 1U);
  EXPECT_EQ(world.server.requests[0].events, "U");
  EXPECT_EQ(world.network.exchanges(), 0U);
}

TEST(Machine, ALostDisconnectIsSentAgainBeforeClosing) {
  World world;
  Side& active = world.client.connect(world.server, "hello");
  world.network.run();
  world.record([](const Message&) { return true; });
  active.release();
  world.record();
  world.client.machine.repeat_disconnects();
  world.network.run_for(kHop);
  EXPECT_EQ(world.server.requests.at(0).events, "ED");
}

TEST(Machine, OfaDaplsRejectWithoutIdsIsMatchedByPorts) {
  World world;
  world.record([](const Message&) { return true; });
  const Side& active = world.client.connect(world.server, "hello");
  world.client.machine.receive(world.server.ud_address,
                               {.op = Op::ProviderReject,
                                .source_port = kService,
                                .destination_port = world.sent[0].source_port & 0xffff});
  EXPECT_EQ(active.events, "P");
}

TEST(Machine, MessagesOfAnotherConnectionChangeNothing) {
  World world;
  world.record();
  const Side& active = world.client.connect(world.server, "hello");
  world.network.run();
  Message disconnect = world.sent.back();
  disconnect.op = Op::DisconnectRequest;
  world.server.machine.receive({.lid = world.client.ud_address.lid, .qpn = 99}, disconnect);
  ++disconnect.sender_id;
  world.server.machine.receive(world.client.ud_address, disconnect);
  world.network.run();
  EXPECT_EQ(world.server.requests.at(0).events, "E");
  EXPECT_EQ(active.events, "E");
}

TEST(Machine, ARestartedPeerReplacesItsOldConnection) {
  World world;
  world.record();
  world.client.connect(world.server, "hello");
  world.network.run();
  Message request = world.sent[0];
  ++request.sender.qpn;
  world.server.machine.receive(world.client.ud_address, request);
  ASSERT_EQ(world.server.requests.size(), 2U);
  EXPECT_EQ(world.server.requests[0].events, "ED");
}

TEST(Machine, FinishedWorkHoldsBoundedMemory) {
  World world;
  for (int i = 0; i < 100; ++i) world.client.connect(world.server, "hello", true);
  world.network.run_for(1ms);
  EXPECT_EQ(world.network.exchanges(), 0U);

  world.server.on_request = [](Side& side) { side.reject("no"); };
  for (int i = 0; i < 100; ++i) world.client.connect(world.server, "hello");
  world.network.run_for(1ms);
  EXPECT_EQ(world.network.exchanges(), 16U);
}

TEST(RecentSet, ForgetsByAgeAndByNumber) {
  dapl::ucm::RecentSet set(8, 60s);
  const TimePoint start;
  for (uint64_t i = 0; i < 100; ++i) set.insert(dapl::ucm::mix(i), start);
  for (uint64_t i = 92; i < 100; ++i) EXPECT_TRUE(set.contains(dapl::ucm::mix(i), start + 59s));
  EXPECT_FALSE(set.contains(dapl::ucm::mix(83), start));
  EXPECT_FALSE(set.contains(dapl::ucm::mix(99), start + 60s));
}

}  // namespace
}  // namespace simulation
