// The log that a whole job shares.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <map>
#include <sstream>

#include "dapl/base/identity.h"
#include "dapl/base/log_repeats.h"
#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/names.h"
#include "test/support/process.h"

namespace support {
namespace {

using std::chrono::seconds;
using Lines = std::vector<std::string>;

std::pair<int, int> place_given(const std::map<std::string, const char*>& environment) {
  const dapl::JobPlace place = dapl::job_place(
      [&](const char* name) { return environment.contains(name) ? environment.at(name) : nullptr; });
  return {place.rank, place.ranks};
}

TEST(Rank, ComesFromTheInnermostLauncher) {
  for (const char* name :
       {"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MPI_RANKID", "PMI_RANK", "PMIX_RANK"})
    EXPECT_EQ(place_given({{name, "7"}, {"SLURM_PROCID", "1"}}), std::pair(7, 0)) << name;
  EXPECT_EQ(place_given({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "400"}}), std::pair(0, 400));
  for (const char* bad : {"", "-1", "3x", "99999999999"})
    EXPECT_EQ(place_given({{"PMI_RANK", bad}}), std::pair(dapl::kNoRank, 0)) << bad;
}

class Repeats : public testing::Test {
 protected:
  Repeats() { written.clear(); }
  void add(const std::string& text, seconds at) { repeats.add(text, start + at, {}); }

  static inline Lines written;
  const Clock::time_point start = Clock::time_point() + seconds(1000);
  dapl::LogRepeats repeats{
      [](std::string_view text, dapl::LogRepeats::WallTime) { written.emplace_back(text); }};
};

TEST_F(Repeats, OfOneCauseShowAFewPeersAndThenACount) {
  for (int rank = 0; rank < 400; ++rank) add("rank " + std::to_string(rank) + " is silent", seconds(0));
  add("rank 9 has gone", seconds(0));
  EXPECT_EQ(repeats.next_due(), start + seconds(1));
  repeats.write_due(start);
  EXPECT_EQ(written.size(), 5U);
  repeats.write_due(start + seconds(1));
  EXPECT_EQ(written, (Lines{"rank 0 is silent", "rank 1 is silent", "rank 2 is silent", "rank 3 is silent",
                            "rank 9 has gone", "396 more like this: rank 399 is silent"}));
  EXPECT_FALSE(repeats.next_due());
}

TEST_F(Repeats, ThatGoOnAreCountedEverLessOftenAndAreNewsAfterAPause) {
  for (int second = 0; second < 60; ++second) {
    add("refused", seconds(second));
    repeats.write_due(start + seconds(second));
  }
  add("refused", seconds(100));
  EXPECT_EQ(written, (Lines{"refused", "2 more like this: refused", "4 more like this: refused",
                            "8 more like this: refused", "16 more like this: refused",
                            "29 more like this: refused", "refused"}));
}

TEST_F(Repeats, AreNotLostAmongManyCauses) {
  for (int i = 0; i < 3; ++i) add("first", seconds(0));
  for (char letter = 'a'; letter <= 'z'; ++letter) add(std::string(1, letter), seconds(1));
  EXPECT_EQ(std::ranges::count(written, "2 more like this: first"), 1);
  EXPECT_EQ(written.size(), 28U);
}

// Each is logged.
void register_unmapped_memory(const Host& host, int times) {
  for (int i = 0; i < times; ++i) {
    DAT_LMR_HANDLE lmr = nullptr;
    DAT_LMR_CONTEXT key = 0;
    EXPECT_NE(dat_lmr_create(host.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = reinterpret_cast<void*>(4096)}, 4096,
                             host.zone, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, nullptr, nullptr,
                             nullptr),
              DAT_SUCCESS);
  }
}

// How many failures the lines of a log stand for.
int failures_in(const std::string& log) {
  constexpr std::string_view kCount = " more like this: ";
  auto failures = static_cast<int>(std::ranges::count(log, '\n'));
  for (size_t at = log.find(kCount); at != std::string::npos; at = log.find(kCount, at + 1))
    failures += std::stoi(log.substr(log.rfind(' ', at - 1))) - 1;
  return failures;
}

// The registry logs of the first, and the provider of the second.
void log_from_both_libraries(const std::string& adapter) {
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  std::string name = "two\nlines";
  EXPECT_NE(dat_ia_open(name.data(), 8, &evd, &ia), DAT_SUCCESS);
  register_unmapped_memory(Host(adapter), 1);
}

ADAPTER_SUITE(Log, AdapterTest);

CHILD_ROLE(logs) { log_from_both_libraries(argument); }

TEST_P(Log, EachLineHasTheProcessTheTimeTheHostAndTheRank) {
  const Capture log(STDERR_FILENO);
  Child child("logs", adapter_name(), {"MV2_COMM_WORLD_RANK=12", "DAT_DBG_TYPE=3", "TZ=Asia/Tokyo"});
  const std::string start = "dapl[" + std::to_string(child.pid()) + "]: ";
  const std::string place = "Z " + std::string(dapl::this_process().host_name()) + " rank 12: ";
  const time_t before = time(nullptr);
  ASSERT_EQ(child.wait(), 0);
  std::istringstream lines(log.text());
  for (std::string line; std::getline(lines, line);) {
    ASSERT_TRUE(line.starts_with(start)) << line;
    tm fields{};
    const char* const rest = strptime(&line[start.size()], "%Y-%m-%dT%H:%M:%S.", &fields);
    ASSERT_NE(rest, nullptr) << line;
    EXPECT_TRUE(std::string_view(rest + 3).starts_with(place)) << line;
    EXPECT_LT(std::abs(timegm(&fields) - before), 3000) << line;
  }
  EXPECT_MENTIONS(log.text(), "cannot open two");
  EXPECT_MENTIONS(log.text(), "cannot register");
}

TEST_P(Log, ACountComesWithoutAnotherCall) {
  const Capture log(STDERR_FILENO);
  const Host host(adapter_name());
  register_unmapped_memory(host, 400);
  EXPECT_TRUE(eventually([&] { return failures_in(log.text()) == 400; })) << log.text();
  EXPECT_LT(std::ranges::count(log.text(), '\n'), 10);
}

CHILD_ROLE(exits_after_repeats) {
  static const Host* host = nullptr;  // left open
  host = new Host(argument);
  register_unmapped_memory(*host, 400);
}

TEST_P(Log, NoRepeatIsLostAtExit) {
  const Capture log(STDERR_FILENO);
  EXPECT_EQ(Child("exits_after_repeats", adapter_name()).wait(), 0);
  EXPECT_EQ(failures_in(log.text()), 400) << log.text();
}

CHILD_ROLE(logs_to_a_closed_pipe) {
  std::array<int, 2> ends{};
  check_system_call(pipe(ends.data()) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0,
                    "pipe");
  signal(SIGPIPE, SIG_DFL);
  log_from_both_libraries(argument);
}

TEST_P(Log, AClosedPipeRaisesNoSignal) {
  EXPECT_EQ(Child("logs_to_a_closed_pipe", adapter_name(), {"DAT_DBG_TYPE=3"}).wait(), 0);
}

CHILD_ROLE(logs_to_a_full_pipe) {
  std::array<int, 2> ends{};
  std::string text(1 << 20, '-');
  check_system_call(pipe2(ends.data(), O_NONBLOCK) == 0 && write(ends[1], text.data(), text.size()) > 0 &&
                        fcntl(ends[1], F_SETFL, 0) == 0 && dup2(ends[1], STDERR_FILENO) >= 0,
                    "pipe");
  for (int i = 0; i < 3; ++i) register_unmapped_memory(Host(argument), 1);
  check_system_call(read(ends[0], text.data(), text.size()) > 0, "read");
  register_unmapped_memory(Host(argument), 1);
  text.resize(std::max<ssize_t>(read(ends[0], text.data(), text.size()), 0));
  EXPECT_MENTIONS(text, "lines lost: 3\n");
  EXPECT_MENTIONS(text, "cannot register");
}

TEST_P(Log, AFullPipeHoldsNoProgramAndWhatItLosesIsCounted) {
  EXPECT_EQ(Child("logs_to_a_full_pipe", adapter_name()).wait(), 0);
}

}  // namespace
}  // namespace support
