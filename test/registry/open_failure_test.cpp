// What a process is told, by default, of adapters that do not open.
#include <unistd.h>

#include <algorithm>

#include "test/registry/harness.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace {

std::string mixed_conf() {
  return soft_line("gone", "nosuch0 0") + stub_line("down", "absent") + soft_line("works", "lo 0");
}

// The standard error of a child that does the work and exits.
std::string said_by(const std::function<void()>& work) {
  const support::Capture errors(STDERR_FILENO);
  fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    work();
    exit(0);
  }
  EXPECT_EQ(support::wait_for_exit(child), 0);
  return errors.text();
}

std::string said_after_trying(const Lines& names) {
  return said_by([&] {
    for (const std::string& name : names) dat_ia_close(try_open(name).ia, DAT_CLOSE_DEFAULT);
  });
}

void expect_one_line(const std::string& text, const char* part) {
  EXPECT_MENTIONS(text, part);
  EXPECT_EQ(std::ranges::count(text, '\n'), 1) << text;
}

TEST(AProcessThatNeverOpensAnAdapter, GetsOneLineWithTheCause) {
  with_conf(mixed_conf(), [] {
    expect_one_line(said_after_trying({"gone"}),
                    R"(cannot open gone: this host has no interface or address "nosuch0")");
    expect_one_line(said_after_trying({"typo"}), "has no entry of that name");
    expect_one_line(said_after_trying({"gone", "typo", "gone"}), "(all 3 attempts");
  });
}

TEST(AProcessThatNeverOpensAnAdapter, HearsOfAFaultRatherThanOfAbsentHardware) {
  with_conf(mixed_conf(), [] {
    expect_one_line(said_after_trying({"gone", "down", "typo"}),
                    "cannot open down: its provider returns DAT_INVALID_ADDRESS");
  });
}

TEST(AProcessThatNeverOpensAnAdapter, IsToldEvenIfAListingFoundOneThatWorks) {
  with_conf(soft_line("gone", "nosuch0 0") + stub_line("works"), [] {
    const std::string said = said_by([] {
      DAT_PROVIDER_INFO entry{};
      DAT_PROVIDER_INFO* list = &entry;
      DAT_COUNT count = 0;
      MUST(dat_registry_list_providers(1, &count, &list));
      try_open("gone");
    });
    expect_one_line(said, "cannot open gone: ");
  });
}

TEST(AProcessThatNeverOpensAnAdapter, IsNotToldTwiceNorIfItAsksForSilence) {
  with_conf(mixed_conf(), [] {
    setenv("DAPL_DBG_TYPE", "1", 1);
    expect_one_line(said_after_trying({"gone"}), "nosuch0");
    unsetenv("DAPL_DBG_TYPE");
    setenv("MPI_HASIC_UDAPL", "gone", 1);
    expect_one_line(said_after_trying({"gone"}), "nosuch0");
    setenv("DAT_DBG_TYPE", "0", 1);
    EXPECT_EQ(said_after_trying({"gone", "down"}), "");
  });
}

TEST(ASearchThatEndsWell, IsSilentAndSoIsAChildThatTriesNothing) {
  with_conf(mixed_conf(), [] {
    EXPECT_EQ(said_after_trying({"gone", "down", "works", "typo"}), "");
    try_open("gone");
    EXPECT_EQ(said_after_trying({}), "");
  });
}

TEST(AnEntryThatTheJobNames, IsExplainedAtOnce) {
  with_conf(mixed_conf(), [] {
    const auto said_on_opening = [](const char* name) {
      const support::Capture errors(STDERR_FILENO);
      try_open(name);
      return errors.text();
    };
    setenv("MV2_COMM_WORLD_SIZE", "2", 1);
    expect_one_line(said_on_opening("ofa-v2-ib0"), "has no entry of that name");
    setenv("MV2_DAPL_PROVIDER", "gone", 1);
    expect_one_line(said_on_opening("gone"), "nosuch0");
    EXPECT_EQ(said_on_opening("down") + said_on_opening("ofa-v2-ib0"), "");
  });
}

}  // namespace
