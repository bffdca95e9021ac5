// When providers are loaded and unloaded, and what threads, fork and exit do to that.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <string_view>
#include <thread>

#include "test/registry/harness.h"
#include "test/support/child.h"

namespace {

void with_two_entries(const std::function<void()>& body) { with_conf(stub_line("a") + stub_line("b"), body); }

// Holds a thread inside the stub, at the first report that starts with `prefix`.
class Held {
 public:
  Held(std::string_view prefix, const std::function<void()>& work) {
    inside_stub = [this, prefix](std::string_view what) {
      if (!what.starts_with(prefix) || taken_.exchange(true)) return;
      arrived_.count_down();
      released_.wait();
    };
    thread_ = std::thread(work);
    arrived_.wait();
  }
  ~Held() {
    released_.count_down();
    thread_.join();
    inside_stub = nullptr;
  }

 private:
  std::atomic<bool> taken_ = false;
  std::latch arrived_{1};
  std::latch released_{1};
  std::thread thread_;
};

TEST(Loading, LastsFromAnEntrysFirstOpenToItsLastClose) {
  with_two_entries([] {
    for (int round = 0; round < 2; ++round) {
      const Opened opened[] = {must_open("a"), must_open("a"), must_open("b")};
      for (const Opened& one : opened) MUST(dat_ia_close(one.ia, DAT_CLOSE_DEFAULT));
      EXPECT_EQ(stub_history(), (Lines{"init a dev 1", "open a", "open a", "init b dev 1", "open b",
                                       "close a", "close a", "fini a", "close b", "fini b"}));
      EXPECT_FALSE(stub_is_loaded());
    }
  });
}

TEST(Loading, AFailedOpenLeavesNothingAndLaterEntriesOpen) {
  with_conf(stub_line("gone", "absent") + stub_line("a"), [] {
    const Opened failed = try_open("gone");
    EXPECT_REFUSED(failed.status, DAT_INVALID_ADDRESS);
    EXPECT_EQ(failed.evd, nullptr) << "consumers reuse it for the next attempt";
    EXPECT_FALSE(stub_is_loaded());
    EXPECT_EQ(DAT_IA_HANDLE_TO_UL(must_open("a").ia), 1U);
  });
}

TEST(Loading, ARefusedCloseLeavesTheAdapterOpen) {
  with_two_entries([] {
    const Opened a = must_open("a");
    EXPECT_REFUSED(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
    EXPECT_TRUE(stub_is_loaded());
    MUST(dat_ia_close(a.ia, DAT_CLOSE_ABRUPT_FLAG));
  });
}

TEST(Registration, AProgramCanBringItsOwnProvider) {
  with_two_entries([] {
    static DAT_PROVIDER table{};
    static DAT_PROVIDER* object = &table;
    table.ia_open_func = [](DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) -> DAT_RETURN {
      *ia = &object;
      return DAT_SUCCESS;
    };
    table.ia_query_func = [](auto...) -> DAT_RETURN { return DAT_SUCCESS; };
    table.ia_close_func = [](auto...) -> DAT_RETURN { return DAT_SUCCESS; };
    const DAT_PROVIDER_INFO info{"own", 2, 0, DAT_FALSE};
    MUST(dat_registry_add_provider(&table, &info));
    EXPECT_REFUSED(dat_registry_add_provider(&table, &info), DAT_PROVIDER_ALREADY_REGISTERED);
    EXPECT_REFUSED(dat_registry_add_provider(nullptr, &info), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
    EXPECT_EQ(listed_names(), (Lines{"a", "b"}));
    const Opened own = must_open("own");
    EXPECT_REFUSED(dat_registry_remove_provider(&table, &info), DAT_PROVIDER_IN_USE);
    MUST(dat_ia_close(own.ia, DAT_CLOSE_DEFAULT));
    MUST(dat_registry_remove_provider(&table, &info));
    EXPECT_REFUSED(dat_registry_remove_provider(&table, &info), DAT_PROVIDER_NOT_FOUND);
    EXPECT_REFUSED(try_open("own").status, DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  });
}

// A provider's fini may wait for its event thread, on which an agent may be closing another adapter.
TEST(Threads, CloseAndTranslationDoNotWaitForAProviderThatIsBusy) {
  for (const char* stage : {"init b", "open b", "close b", "fini b"})
    with_two_entries([&] {
      const Opened a = must_open("a");
      {
        const Held held(stage, [] { dat_ia_close(try_open("b").ia, DAT_CLOSE_DEFAULT); });
        DAT_IA_HANDLE handle = nullptr;
        MUST(dats_get_ia_handle(a.evd, &handle));
        MUST(dat_ia_close(handle, DAT_CLOSE_DEFAULT));
      }
      EXPECT_FALSE(stub_is_loaded()) << stage;
    });
}

TEST(Threads, OnlyOneOfTwoClosesReachesTheProvider) {
  with_two_entries([] {
    const Opened a = must_open("a");
    const Held held("close", [&] { EXPECT_EQ(dat_ia_close(a.ia, DAT_CLOSE_DEFAULT), DAT_SUCCESS); });
    EXPECT_REFUSED(dat_ia_close(a.ia, DAT_CLOSE_DEFAULT), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
  });
}

TEST(Threads, OpenAndCloseAtOnceWhileInitAndFiniTakeTurns) {
  with_two_entries([] {
    std::atomic<int> inside = 0;
    inside_stub = [&](std::string_view what) {
      if (!what.starts_with("init") && !what.starts_with("fini")) return;
      EXPECT_EQ(++inside, 1);
      std::this_thread::yield();
      --inside;
    };
    const auto churn = [](const char* name) {
      for (int i = 0; i < 100; ++i)
        EXPECT_EQ(dat_ia_close(try_open(name).ia, DAT_CLOSE_DEFAULT), DAT_SUCCESS);
    };
    std::thread threads[] = {std::thread(churn, "a"), std::thread(churn, "a"), std::thread(churn, "b")};
    for (std::thread& thread : threads) thread.join();
    EXPECT_FALSE(stub_is_loaded());
  });
}

// AddressSanitizer does not clear its marks from a frame that cancellation unwinds.
[[gnu::no_sanitize_address]] void* call_with_cancellation_pending(void* reached_the_wait) {
  pthread_cancel(pthread_self());
  dat_ia_close(try_open("a").ia, DAT_CLOSE_DEFAULT);
  const Opened a = try_open("a");
  *static_cast<bool*>(reached_the_wait) = true;
  dat_evd_wait(a.evd, DAT_TIMEOUT_INFINITE, 1, nullptr, nullptr);
  return nullptr;
}

TEST(Threads, AreCancelledInAWaitAndNowhereElse) {
  with_two_entries([] {
    inside_stub = [](const char*) { pthread_testcancel(); };
    bool reached_the_wait = false;
    pthread_t thread{};
    void* result = nullptr;
    ASSERT_EQ(pthread_create(&thread, nullptr, call_with_cancellation_pending, &reached_the_wait), 0);
    ASSERT_EQ(pthread_join(thread, &result), 0);
    EXPECT_TRUE(reached_the_wait);
    EXPECT_EQ(result, PTHREAD_CANCELED);
  });
}

TEST(Fork, AChildOpensAdaptersThoughItsParentWasLoadingOne) {
  with_two_entries([] {
    const Held held("init a", [] { try_open("a"); });
    const pid_t child = fork();
    if (child == 0) _exit(try_open("a").status == DAT_SUCCESS && try_open("b").status == DAT_SUCCESS ? 0 : 1);
    EXPECT_EQ(support::wait_for_exit(child), 0);
  });
}

}  // namespace
