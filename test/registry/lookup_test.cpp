// Listing entries, choosing one, and saying why not.
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "test/registry/harness.h"
#include "test/support/process.h"

namespace {

constexpr char kMissingLibrary[] = " u2.0 nonthreadsafe default libnowhere.so.2 dapl.2.0 \"ib0 0\" \"\"\n";

std::string troubled_conf() {
  return stub_line("old", "dev 1", "u1.2 nonthreadsafe default") +
         stub_line("newer", "dev 1", "u2.1 nonthreadsafe default") +
         stub_line("off", "dev 1", "u2.0 nonthreadsafe nondefault") +
         stub_line("kernel", "dev 1", "k2.0 nonthreadsafe default") + "missing" + kMissingLibrary +
         "foreign u2.0 nonthreadsafe default libm.so.6 dapl.2.0 a b\n" + stub_line("mute", "unregistered") +
         "twice" + kMissingLibrary + stub_line("twice", "unregistered") + stub_line("twice", "third") +
         stub_line("twice", "fourth");
}

struct Miss {
  const char* name;
  DAT_RETURN_SUBTYPE subtype;
  const char* cause;
};
constexpr Miss kMisses[] = {{"typo", DAT_NAME_NOT_REGISTERED, "dat.conf has no entry of that name"},
                            {"old", DAT_MAJOR_NOT_FOUND, "dat.conf:1 is for DAT 1.2"},
                            {"newer", DAT_MINOR_NOT_FOUND, "dat.conf:2 is for DAT 2.1"},
                            {"off", DAT_NAME_NOT_REGISTERED, "dat.conf:3 is nondefault"},
                            {"kernel", DAT_NAME_NOT_REGISTERED, "dat.conf:4 is a kernel entry"},
                            {"missing", DAT_NO_SUBTYPE, "library libnowhere.so.2 does not load"},
                            {"foreign", DAT_NO_SUBTYPE, "libm.so.6 is not a DAT provider"},
                            {"mute", DAT_NO_SUBTYPE, "refuses the parameters \"unregistered\""}};

TEST(Listing, KeepsFileOrderAndTrueVersionsAndShowsEachKeyOnce) {
  with_conf(troubled_conf(), [] {
    EXPECT_EQ(listed_names(), (Lines{"old", "newer", "missing", "foreign", "mute", "twice"}));
    DAT_PROVIDER_INFO entries[6]{};
    DAT_PROVIDER_INFO* slots[6];
    std::iota(std::begin(slots), std::end(slots), entries);
    DAT_COUNT count = 0;
    MUST(dat_registry_list_providers(6, &count, slots));
    EXPECT_EQ(entries[0].dapl_version_major, 1U);
    EXPECT_EQ(entries[0].dapl_version_minor, 2U);
    slots[1] = nullptr;
    EXPECT_REFUSED(dat_registry_list_providers(0, &count, slots), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
    EXPECT_EQ(count, 6);
    EXPECT_REFUSED(dat_registry_list_providers(1, nullptr, slots), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
    EXPECT_REFUSED(dat_registry_list_providers(6, &count, slots), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    EXPECT_REFUSED(dat_registry_list_providers(6, &count, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    EXPECT_FALSE(stub_is_loaded());
  });
}

TEST(Lookup, ProbingIsSilentAndTheCodeTellsTheCause) {
  with_conf(troubled_conf(), [] {
    std::string printed;
    std::vector<DAT_RETURN> codes;
    {
      const support::Capture out(STDOUT_FILENO);
      const support::Capture errors(STDERR_FILENO);
      for (const Miss& miss : kMisses) codes.push_back(try_open(miss.name).status);
      fflush(nullptr);
      printed = out.text() + errors.text();
    }
    EXPECT_EQ(printed, "");
    for (size_t i = 0; i < codes.size(); ++i)
      EXPECT_REFUSED(codes[i], DAT_PROVIDER_NOT_FOUND, kMisses[i].subtype);
  });
}

TEST(Lookup, OnRequestTheCauseIsGivenInWords) {
  with_conf(troubled_conf(), [] {
    setenv("DAPL_DBG_TYPE", "1", 1);
    for (const Miss& miss : kMisses) {
      const support::Capture errors(STDERR_FILENO);
      try_open(miss.name);
      EXPECT_MENTIONS(errors.text(), std::string("cannot open ") + miss.name + ": ");
      EXPECT_MENTIONS(errors.text(), miss.cause);
    }
  });
}

TEST(Lookup, NobodyIsToldToInstallTheProviderForXeonPhi) {
  with_conf("phi u2.0 nonthreadsafe default /nowhere/libdaplomcm.so.2 dapl.2.0 a b\n", [] {
    setenv("DAPL_DBG_TYPE", "1", 1);
    const support::Capture errors(STDERR_FILENO);
    try_open("phi");
    EXPECT_MENTIONS(errors.text(), "is for Xeon Phi, which is not supported; use another entry");
  });
}

TEST(Lookup, ARepeatedNameOpensThroughTheFirstProviderThatRegisters) {
  with_conf(troubled_conf(), [] {
    must_open("twice");
    EXPECT_EQ(stub_history(),
              (Lines{"init twice unregistered", "fini twice", "init twice third", "open twice"}));
  });
}

TEST(Lookup, ALibraryOfAnotherGenerationIsNeverLoaded) {
  with_conf(troubled_conf(), [] {
    EXPECT_REFUSED(try_open("old").status, DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
    EXPECT_REFUSED(try_open("old", 1, 2).status, DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
    EXPECT_EQ(stub_history(), Lines{});
  });
}

TEST(Lookup, ThreadSafetyIsRefusedOnlyWhereTheProviderLacksIt) {
  const std::string conf = stub_line("declared", "dev 1", "u2.0 threadsafe default") +
                           stub_line("modest", "safe") + stub_line("lacking");
  with_conf(conf, [] {
    EXPECT_REFUSED(try_open("lacking", 2, 0, DAT_TRUE).status, DAT_PROVIDER_NOT_FOUND,
                   DAT_THREAD_SAFETY_NOT_FOUND);
    EXPECT_EQ(stub_history(), (Lines{"init lacking dev 1", "open lacking", "close lacking", "fini lacking"}));
    MUST(try_open("declared", 2, 0, DAT_FALSE).status);
    MUST(try_open("declared", 2, 0, DAT_TRUE).status);
    MUST(try_open("modest", 2, 0, DAT_TRUE).status);
  });
}

TEST(Lookup, AnEntryWithTheRequestedThreadSafetyIsPreferred) {
  with_conf(stub_line("a", "one", "u2.0 threadsafe default") + stub_line("a", "two"), [] {
    must_open("a");
    EXPECT_EQ(stub_history().at(0), "init a two");
  });
}

TEST(Lookup, ParametersReachTheProviderAsWritten) {
  for (const std::string parameters : {"172.16.1.3", "mic0:ib 1", " ", "eth2\t2"})
    with_conf(stub_line("a", parameters), [&] {
      must_open("a");
      EXPECT_EQ(stub_history().at(0), "init a " + parameters);
    });
}

TEST(BadLines, AreReportedOnceOnStandardErrorAndTheirNeighboursOpen) {
  with_conf(stub_line("a") + "wrapped u2.0 threadsafe default l d.2.0 \"ib0\n0\" \"\"\n" + stub_line("b"),
            [] {
              const support::Capture errors(STDERR_FILENO);
              must_open("a");
              must_open("b");
              const std::string text = errors.text();
              EXPECT_MENTIONS(text, getenv("DAT_OVERRIDE") + std::string(":2: a quote is not closed"));
              EXPECT_MENTIONS(text, "dat.conf:3: expected 8 fields");
              EXPECT_EQ(std::ranges::count(text, '\n'), 2);
            });
}

TEST(BadLines, AreTheCauseWhenTheirNameIsOpened) {
  with_conf("slip u2.0 threadsafe default l d.2.0 ib0 0 \"\"\n", [] {
    setenv("DAPL_DBG_TYPE", "1", 1);
    const support::Capture errors(STDERR_FILENO);
    EXPECT_REFUSED(try_open("slip").status, DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
    EXPECT_MENTIONS(errors.text(),
                    std::string("cannot open slip: ") + getenv("DAT_OVERRIDE") + ":1: expected 8");
  });
}

TEST(BadLines, DoNotFloodTheLog) {
  std::string prose;
  for (int i = 0; i < 1000; ++i) prose += "not an entry\n";
  with_conf(prose, [] {
    const support::Capture errors(STDERR_FILENO);
    EXPECT_EQ(listed_names(), Lines{});
    EXPECT_MENTIONS(errors.text(), "980 more bad lines");
  });
}

TEST(BadLines, CanBeSilenced) {
  with_conf("bad\n", [] {
    setenv("DAT_DBG_TYPE", "0", 1);
    const support::Capture errors(STDERR_FILENO);
    listed_names();
    EXPECT_EQ(errors.text(), "");
  });
}

TEST(Relatedness, IsWhatTheProvidersOfOpenAdaptersSay) {
  with_conf(stub_line("a", "related") + stub_line("b", "related") + stub_line("c") + stub_line("d"), [] {
    const auto ask = [](std::string first, std::string second) {
      DAT_HA_RELATIONSHIP answer = DAT_HA_EXTENSION_BASE;
      MUST(dat_registry_providers_related(first.data(), second.data(), &answer));
      return answer;
    };
    EXPECT_EQ(ask("a", "b"), DAT_HA_UNKNOWN);
    must_open("a");
    must_open("c");
    EXPECT_EQ(ask("b", "a"), DAT_HA_TRUE);
    EXPECT_EQ(ask("c", "d"), DAT_HA_FALSE);
    EXPECT_EQ(ask("a", "c"), DAT_HA_CONFLICTING);
    char name[] = "typo";
    DAT_HA_RELATIONSHIP answer{};
    EXPECT_REFUSED(dat_registry_providers_related(name, name, &answer), DAT_PROVIDER_NOT_FOUND);
    EXPECT_REFUSED(dat_registry_providers_related(name, nullptr, &answer), DAT_INVALID_PARAMETER,
                   DAT_INVALID_ARG2);
  });
}

}  // namespace
