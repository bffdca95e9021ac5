// Consumer notification objects: waited on, polled as a descriptor, or calling an agent.
#include <fcntl.h>
#include <poll.h>

#include <atomic>
#include <functional>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"

namespace support {
namespace {

// A proxy agent that counts its calls, and may act in them.
struct Agent {
  DAT_OS_WAIT_PROXY_AGENT proxy() {
    return {this, [](DAT_PVOID data, DAT_EVD_HANDLE evd) {
              auto& agent = *static_cast<Agent*>(data);
              agent.last_evd = evd;
              ++agent.started;
              if (agent.action) agent.action();
              ++agent.finished;
            }};
  }
  bool finishes(int calls) const {
    return eventually([&] { return finished == calls; });
  }

  std::function<void()> action;
  std::atomic<DAT_EVD_HANDLE> last_evd = nullptr;
  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;
};

class Cnos : public HostTest {
 protected:
  Cnos() {
    connect(sender, receiver);
    for (const Evd* evd : {&receiver.receives, &receiver.connection}) MUST(dat_evd_modify_cno(*evd, cno));
  }

  void deliver_message(uint64_t cookie_value) const {
    receiver.ep.receive(receiver.buffer.local(), cookie_value);
    sender.ep.send(sender.buffer.local(0, 8), cookie_value);
    sender.requests.expect_completion(cookie_value);
  }

  // Programs compare this code with ==.
  static void expect_untriggered(const Cno& quiet) {
    DAT_EVD_HANDLE trigger = quiet;
    EXPECT_EQ(dat_cno_wait(quiet, kQuietTime, &trigger), DAT_QUEUE_EMPTY);
    EXPECT_EQ(trigger, nullptr);
    EXPECT_EQ(dat_cno_trigger(quiet, &trigger), DAT_QUEUE_EMPTY);
  }

  // Makes the agent stay a while in its call, and returns once it is there.
  void enter_slow_agent() {
    agent.action = [] { pause_for(kQuietTime); };
    MUST(dat_cno_modify_agent(cno, agent.proxy()));
    receiver.ep.receive(receiver.buffer.local(), 1);
    sender.ep.send(sender.buffer.local(0, 8), 1);
    ASSERT_TRUE(eventually([this] { return agent.started == 1; }));
  }

  Agent agent;
  Cno cno{ia};
  Cno other{ia};
  Evd software{ia, DAT_EVD_SOFTWARE_FLAG, 8, cno};
  Side sender{host};
  Side receiver{host};
};
ON_EVERY_ADAPTER(Cnos);

TEST_P(Cnos, RememberAnEventThatCameBeforeTheWait) {
  deliver_message(1);
  EXPECT_EQ(cno.wait(), receiver.receives.get());
  receiver.receives.expect_completion(1);
  expect_untriggered(cno);
}

TEST_P(Cnos, WakeAWaiterForEachKindOfEvd) {
  const std::vector<std::pair<const Evd*, std::function<void()>>> sources{
      {&receiver.receives, [this] { deliver_message(1); }},
      {&software, [this] { software.post_software_event(2); }},
      {&receiver.connection, [this] { sender.ep.disconnect(); }}};
  for (const auto& [evd, raise_event] : sources) {
    DAT_EVD_HANDLE trigger = nullptr;
    const BackgroundCall waiter([&] { return dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &trigger); });
    raise_event();
    MUST(waiter.result());
    EXPECT_EQ(trigger, evd->get());
    EXPECT_TRUE(evd->dequeue());
  }
}

TEST_P(Cnos, MissNoneOfManyMessages) {
  for (uint64_t i = 0; i < 200; ++i) {
    deliver_message(i);
    do {
      cno.wait();
    } while (!receiver.receives.dequeue());
  }
  EXPECT_FALSE(receiver.receives.dequeue());
}

TEST_P(Cnos, AreNotTriggeredByADisabledEvd) {
  MUST(dat_evd_disable(receiver.receives));
  deliver_message(1);
  expect_untriggered(cno);
  receiver.receives.expect_completion(1);
  MUST(dat_evd_enable(receiver.receives));
  deliver_message(2);
  EXPECT_EQ(cno.wait(), receiver.receives.get());
}

TEST_P(Cnos, GiveWayToAWaiterOnTheEvd) {
  const EvdWaiter waiter(software);
  software.post_software_event(1);
  MUST(waiter.call.result());
  expect_untriggered(cno);
}

TEST_P(Cnos, FollowAnEvdThatIsMoved) {
  MUST(dat_evd_modify_cno(receiver.receives, other));
  EXPECT_EQ(receiver.receives.query().cno_handle, other.get());
  deliver_message(1);
  EXPECT_EQ(other.wait(), receiver.receives.get());
  receiver.receives.expect_completion(1);
  MUST(dat_evd_modify_cno(receiver.receives, nullptr));
  deliver_message(2);
  expect_untriggered(other);
  expect_untriggered(cno);
}

TEST_P(Cnos, AreFreedOnlyWhenNoEvdIsAttached) {
  MUST(dat_evd_modify_cno(software, other));
  EXPECT_REFUSED(dat_cno_free(other), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE);
  software.free();
  MUST(dat_cno_free(other));
}

TEST_P(Cnos, NeverNameAFreedEvd) {
  software.post_software_event(1);
  software.free();
  expect_untriggered(cno);
}

TEST_P(Cnos, ReleaseAWaiterWhenTheirLastEvdIsFreed) {
  MUST(dat_evd_modify_cno(software, other));
  DAT_EVD_HANDLE trigger = software;
  const BackgroundCall waiter([&] { return dat_cno_wait(other, DAT_TIMEOUT_INFINITE, &trigger); });
  software.free();
  EXPECT_REFUSED(waiter.result(), DAT_ABORT);
  EXPECT_EQ(trigger, nullptr);
}

TEST_P(Cnos, LetAWaiterBeCancelled) {
  DAT_EVD_HANDLE trigger = nullptr;
  BackgroundCall waiter([&] { return dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &trigger); });
  EXPECT_TRUE(waiter.cancel());
  software.post_software_event(1);
  EXPECT_EQ(cno.wait(), software.get());
}

TEST_P(Cnos, RefuseBadArguments) {
  DAT_FD descriptor = -1;
  DAT_CNO_HANDLE created = nullptr;
  EXPECT_REFUSED(dat_cno_create(ia, {}, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cno_fd_create(ia, nullptr, &created), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_cno_fd_create(ia, &descriptor, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cno_query(cno, DAT_CNO_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cno_wait(cno, 0, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_cno_trigger(cno, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

TEST_P(Cnos, ADescriptorIsReadableFromTheTriggerUntilThatIsTaken) {
  pollfd watch{-1, POLLIN};
  Handle polled(dat_cno_free);
  MUST(dat_cno_fd_create(ia, &watch.fd, polled.out()));
  DAT_CNO_PARAM parameters{};
  MUST(dat_cno_query(polled, DAT_CNO_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.proxy_type, DAT_PROXY_TYPE_FD);
  EXPECT_EQ(parameters.proxy.fd, watch.fd);
  MUST(dat_evd_modify_cno(receiver.receives, polled));

  for (uint64_t i = 0; i < 3; ++i) {
    EXPECT_EQ(poll(&watch, 1, 0), 0);
    deliver_message(i);
    ASSERT_EQ(poll(&watch, 1, static_cast<int>(event_timeout() / 1000)), 1);
    DAT_EVD_HANDLE trigger = nullptr;
    MUST(dat_cno_trigger(polled, &trigger));
    EXPECT_EQ(trigger, receiver.receives.get());
    EXPECT_TRUE(receiver.receives.dequeue());
  }
  MUST(dat_evd_modify_cno(receiver.receives, nullptr));
  polled.free();
  EXPECT_EQ(fcntl(watch.fd, F_GETFD), -1);
}

TEST_P(Cnos, CallTheirAgentOncePerSetting) {
  const Cno with_agent(ia, agent.proxy());
  const Evd evd(ia, DAT_EVD_SOFTWARE_FLAG, 8, with_agent);
  DAT_CNO_PARAM parameters{};
  MUST(dat_cno_query(with_agent, DAT_CNO_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, ia.get());
  EXPECT_EQ(parameters.proxy_type, DAT_PROXY_TYPE_AGENT);
  EXPECT_EQ(parameters.proxy.agent.instance_data, &agent);

  evd.post_software_event(1);
  ASSERT_TRUE(agent.finishes(1));
  EXPECT_EQ(agent.last_evd, evd.get());
  evd.post_software_event(2);
  pause_for(kQuietTime);
  EXPECT_EQ(agent.started, 1);
  MUST(dat_cno_modify_agent(with_agent, agent.proxy()));
  evd.post_software_event(3);
  EXPECT_TRUE(agent.finishes(2));
}

TEST_P(Cnos, AnAgentMayDequeueAndSetItselfAgain) {
  std::atomic<int> messages = 0;
  agent.action = [&] {
    dat_cno_modify_agent(cno, agent.proxy());
    for (DAT_EVENT event; dat_evd_dequeue(receiver.receives, &event) == DAT_SUCCESS;) ++messages;
  };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  for (int i = 1; i <= 20; ++i) {
    deliver_message(i);
    ASSERT_TRUE(eventually([&] { return messages == i; }));
  }
  MUST(dat_cno_modify_agent(cno, {}));
}

TEST_P(Cnos, AnAgentThatEmptiesOnlyTheEvdItIsGivenHearsOfEveryOther) {
  const Evd second(ia, DAT_EVD_SOFTWARE_FLAG, 8, cno);
  software.post_software_event(1);
  second.post_software_event(2);
  std::atomic<int> events = 0;
  agent.action = [&] {
    for (DAT_EVENT event; dat_evd_dequeue(agent.last_evd, &event) == DAT_SUCCESS;) ++events;
    dat_cno_modify_agent(cno, agent.proxy());
  };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  EXPECT_TRUE(agent.finishes(2));
  EXPECT_EQ(events, 2);
  MUST(dat_cno_modify_agent(cno, {}));
}

TEST_P(Cnos, AnAgentMayFreeWhatCalledIt) {
  std::vector<DAT_RETURN> results;
  agent.action = [&] {
    results = {dat_ep_free(receiver.ep), dat_evd_free(receiver.receives), dat_evd_free(receiver.connection),
               dat_evd_free(software), dat_cno_free(cno)};
  };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  sender.ep.disconnect();
  ASSERT_TRUE(agent.finishes(1));
  EXPECT_EQ(results, std::vector<DAT_RETURN>(5, DAT_SUCCESS));
}

TEST_P(Cnos, AnAgentThatWaitsForEverIsRefusedInsteadOfDeadlocked) {
  std::atomic<DAT_RETURN> result = DAT_SUCCESS;
  agent.action = [&] {
    DAT_EVENT event{};
    DAT_COUNT remaining = 0;
    result = dat_evd_wait(receiver.connection, DAT_TIMEOUT_INFINITE, 1, &event, &remaining);
  };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  software.post_software_event(1);
  ASSERT_TRUE(agent.finishes(1));
  EXPECT_REFUSED(result, DAT_INVALID_STATE);
}

TEST_P(Cnos, AnAgentMayCloseTheAdapter) {
  std::atomic<DAT_RETURN> result = DAT_ABORT;
  agent.action = [&] { result = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  sender.ep.disconnect();
  ASSERT_TRUE(agent.finishes(1));
  MUST(result);
}

TEST_P(Cnos, ReplacingTheAgentWaitsForItsCall) {
  enter_slow_agent();
  MUST(dat_cno_modify_agent(cno, {}));
  EXPECT_EQ(agent.finished, 1);
}

// The agent holds the other thread inside an ordinary call, where an old MPI's cancellation may land too.
TEST_P(Cnos, ACallIsFinishedBeforeAnAsynchronousCancellationActs) {
  std::atomic<pthread_t> caller{};
  std::atomic<bool> inside = false;
  agent.action = [&] {
    if (eventually([&] { return inside.load(); })) pthread_cancel(caller);
  };
  MUST(dat_cno_modify_agent(cno, agent.proxy()));
  software.post_software_event(1);
  ASSERT_TRUE(eventually([this] { return agent.started == 1; }));
  BackgroundCall call([&] {
    caller = pthread_self();
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    return dat_cno_modify_agent(cno, {});
  });
  inside = true;
  ASSERT_TRUE(agent.finishes(1));
  EXPECT_TRUE(call.cancel());
  deliver_message(2);
}

TEST_P(Cnos, DetachingTheEvdWaitsForTheAgentsCall) {
  enter_slow_agent();
  MUST(dat_evd_modify_cno(receiver.receives, nullptr));
  EXPECT_EQ(agent.finished, 1);
}

TEST_P(Cnos, FreeingTheEvdWaitsForTheAgentsCall) {
  enter_slow_agent();
  receiver.ep.free();
  receiver.receives.free();
  EXPECT_EQ(agent.finished, 1);
}

TEST_P(Cnos, ClosingTheAdapterWaitsForTheAgentsCall) {
  enter_slow_agent();
  ia.free();
  EXPECT_EQ(agent.finished, 1);
}

}  // namespace
}  // namespace support
