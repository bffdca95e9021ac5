// Blocking in dat_evd_wait: thresholds, time, signals and cancellation.
#include <csignal>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"

namespace support {
namespace {

// A completion queue and a plain queue are slept on in different ways, so most tests try both.
class Waits : public PairTest {
 protected:
  // Makes one event arrive on the EVD.
  void raise_event(const Evd& evd, uint64_t value) const {
    if (evd.get() == plain.get()) return plain.post_software_event(value);
    passive.ep.receive(passive.buffer.local(), value);
    active.ep.send(active.buffer.local(0, 8), value);
    active.requests.expect_completion(value);
  }

  static uint64_t value_of(const DAT_EVENT& event) {
    return event.event_number == DAT_SOFTWARE_EVENT
               ? reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer)
               : event.event_data.dto_completion_event_data.user_cookie.as_64;
  }

  void expect_usable(const Evd& evd) const {
    raise_event(evd, 99);
    EXPECT_EQ(value_of(evd.next()), 99U);
  }

  Evd plain{ia, DAT_EVD_SOFTWARE_FLAG};
  std::vector<const Evd*> both{&plain, &passive.receives};
  DAT_EVENT event{};
  DAT_COUNT remaining = -1;
};
ON_EVERY_ADAPTER(Waits);

TEST_P(Waits, EndWhenAnEventArrives) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd);
    raise_event(*evd, 5);
    MUST(waiter.call.result());
    EXPECT_EQ(value_of(waiter.event), 5U);
    EXPECT_EQ(waiter.event.evd_handle, evd->get());
    EXPECT_EQ(waiter.remaining, 0);
  }
}

TEST_P(Waits, LastUntilTheThresholdAndTakeOneEvent) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd, 3);
    raise_event(*evd, 1);
    raise_event(*evd, 2);
    pause_for(kQuietTime);
    EXPECT_FALSE(waiter.call.has_returned());
    raise_event(*evd, 3);
    MUST(waiter.call.result());
    EXPECT_EQ(value_of(waiter.event), 1U);
    EXPECT_EQ(waiter.remaining, 2);
  }
}

TEST_P(Waits, TimeOutNoSoonerThanAskedAndTakeNothing) {
  constexpr DAT_TIMEOUT kTimeout = 20'900;  // No whole number of milliseconds.
  for (const Evd* evd : both) {
    raise_event(*evd, 1);
    raise_event(*evd, 2);
    MUST(dat_evd_wait(*evd, event_timeout(), 2, &event, &remaining));
    const auto start = Clock::now();
    EXPECT_REFUSED(dat_evd_wait(*evd, kTimeout, 2, &event, &remaining), DAT_TIMEOUT_EXPIRED);
    EXPECT_GE(microseconds_since(start), kTimeout);
    EXPECT_EQ(remaining, 1);
    MUST(dat_evd_wait(*evd, 0, 1, &event, &remaining));
    EXPECT_EQ(value_of(event), 2U);
  }
}

TEST_P(Waits, OfNearlyForEverDoNotEndEarly) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd, 1, DAT_TIMEOUT_INFINITE - 1);
    pause_for(kQuietTime);
    EXPECT_FALSE(waiter.call.has_returned());
    raise_event(*evd, 1);
    MUST(waiter.call.result());
  }
}

TEST_P(Waits, RefuseBadArguments) {
  const DAT_COUNT length = plain.query().evd_qlen;
  for (const DAT_COUNT threshold : {0, -1, length + 1}) {
    EXPECT_REFUSED(dat_evd_wait(plain, 0, threshold, &event, &remaining), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG3);
  }
  EXPECT_REFUSED(dat_evd_wait(plain, 0, 1, nullptr, &remaining), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_evd_wait(plain, 0, 1, &event, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
}

TEST_P(Waits, OwnTheEvd) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd);
    EXPECT_REFUSED(dat_evd_wait(*evd, 0, 1, &event, &remaining), DAT_INVALID_STATE);
    EXPECT_REFUSED(dat_evd_dequeue(*evd, &event), DAT_INVALID_STATE);
    EXPECT_REFUSED(dat_evd_resize(*evd, 200), DAT_INVALID_STATE);
    raise_event(*evd, 1);
    MUST(waiter.call.result());
  }
}

TEST_P(Waits, EndWhenTheEvdTurnsUnwaitable) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd);
    MUST(dat_evd_set_unwaitable(*evd));
    EXPECT_REFUSED(waiter.call.result(), DAT_INVALID_STATE);
    raise_event(*evd, 1);
    EXPECT_REFUSED(dat_evd_wait(*evd, event_timeout(), 1, &event, &remaining), DAT_INVALID_STATE);
    EXPECT_TRUE(eventually([&] { return evd->dequeue().has_value(); }));
    MUST(dat_evd_clear_unwaitable(*evd));
    expect_usable(*evd);
  }
}

TEST_P(Waits, EndEvenIfTheEvdIsWaitableAgainAtOnce) {
  for (const Evd* evd : both) {
    const EvdWaiter waiter(*evd);
    MUST(dat_evd_set_unwaitable(*evd));
    MUST(dat_evd_clear_unwaitable(*evd));
    EXPECT_REFUSED(waiter.call.result(), DAT_INVALID_STATE);
  }
}

TEST_P(Waits, AreAbortedWhenTheEvdIsFreed) {
  for (const DAT_EVD_FLAGS stream : {DAT_EVD_SOFTWARE_FLAG, DAT_EVD_DTO_FLAG}) {
    const Evd evd(ia, stream);
    const EvdWaiter waiter(evd);
    MUST(dat_evd_free(evd));
    EXPECT_REFUSED(waiter.call.result(), DAT_ABORT);
  }
}

TEST_P(Waits, OnCompletionsAreWokenByASoftwareEvent) {
  const Evd mixed(ia, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
  const EvdWaiter waiter(mixed);
  mixed.post_software_event(4);
  MUST(waiter.call.result());
  EXPECT_EQ(value_of(waiter.event), 4U);
}

TEST_P(Waits, ForTransfersAreInterruptedByASignalAndLoseNothing) {
  struct sigaction handler {};
  struct sigaction previous {};
  handler.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGUSR1, &handler, &previous), 0);
  for (const int flags : {0, SA_RESTART}) {
    handler.sa_flags = flags;
    ASSERT_EQ(sigaction(SIGUSR1, &handler, nullptr), 0);
    const EvdWaiter waiter(passive.receives);
    waiter.call.signal(SIGUSR1);
    EXPECT_REFUSED(waiter.call.result(), DAT_INTERRUPTED_CALL);
    expect_usable(passive.receives);
  }
  sigaction(SIGUSR1, &previous, nullptr);
}

// As in OFA dapl, so that an old program survives a profiler's timer.
TEST_P(Waits, ForOtherEventsThanTransfersOutlastASignal) {
  static std::atomic<int> handled;
  struct sigaction handler {};
  struct sigaction previous {};
  handler.sa_handler = [](int) { ++handled; };
  ASSERT_EQ(sigaction(SIGUSR1, &handler, &previous), 0);
  for (const DAT_TIMEOUT timeout : {DAT_TIMEOUT_INFINITE, event_timeout()}) {
    handled = 0;
    const EvdWaiter waiter(plain, 1, timeout);
    waiter.call.signal(SIGUSR1);
    pause_for(kQuietTime);
    plain.post_software_event(1);
    MUST(waiter.call.result());
    EXPECT_TRUE(eventually([] { return handled == 1; }));
  }
  sigaction(SIGUSR1, &previous, nullptr);
}

// The stream has no end, so a wait that went on for as long as data moves would hang this.
TEST_P(Waits, KeepTheirTimeoutAndCanBeCancelledUnderAStreamOfWrites) {
  constexpr int kInFlight = 8;
  const Pair pair(host, {.buffer_size = 256 << 10});
  std::atomic<bool> enough = false;
  std::atomic<int> completed = 0;
  Worker writer([&] {
    for (int posted = 0; !enough || completed < posted;) {
      for (; !enough && posted < completed + kInFlight; ++posted)
        pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), 0);
      if (completed == posted) break;
      pair.active.requests.expect_completion(0);
      ++completed;
    }
  });
  EXPECT_TRUE(eventually([&] { return completed != 0; }));
  for (int i = 0; i < 10; ++i)
    EXPECT_REFUSED(dat_evd_wait(pair.passive.receives, 1000, 1, &event, &remaining), DAT_TIMEOUT_EXPIRED);

  const auto wait_for_ever = [](void* evd) -> void* {
    DAT_EVENT never{};
    DAT_COUNT more = 0;
    dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &never, &more);
    return nullptr;
  };
  pthread_t waiter{};
  void* result = nullptr;
  EXPECT_TRUE(pthread_create(&waiter, nullptr, wait_for_ever, pair.passive.receives.get()) == 0 &&
              pthread_cancel(waiter) == 0 && pthread_join(waiter, &result) == 0);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  enough = true;
}

TEST_P(Waits, CanBeCancelledAndLeaveTheEvdUsable) {
  for (const Evd* evd : both) {
    for (const int type : {PTHREAD_CANCEL_DEFERRED, PTHREAD_CANCEL_ASYNCHRONOUS}) {
      BackgroundCall waiter([&] {
        pthread_setcanceltype(type, nullptr);
        return dat_evd_wait(*evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining);
      });
      EXPECT_TRUE(waiter.cancel());
      expect_usable(*evd);
    }
  }
}

// As in OFA dapl. A program whose sender never marks a message would otherwise hang.
TEST_P(Waits, EndForEveryMessageEvenIfOnlySolicitedOnesAreAskedFor) {
  EXPECT_EQ(ia.attribute("DAT_IB_SOLICITED_EVENTS"), "FALSE");
  DAT_EP_ATTR attributes = endpoint_attributes(ia);
  attributes.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  const Side sender(host);
  const Side receiver(host, {.attributes = &attributes});
  connect(sender, receiver);
  receiver.ep.receive(receiver.buffer.local(), 1);
  receiver.ep.receive(receiver.buffer.local(), 2);

  const EvdWaiter waiter(receiver.receives);
  sender.ep.send(sender.buffer.local(0, 8), 1);
  sender.requests.expect_completion(1);
  MUST(waiter.call.result());
  EXPECT_EQ(value_of(waiter.event), 1U);
  sender.ep.send(sender.buffer.local(0, 8), 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
  receiver.receives.expect_completion(2);
}

}  // namespace
}  // namespace support
