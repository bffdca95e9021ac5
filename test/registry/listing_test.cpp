// What a listing shows to an MPI library, and which entries a 1.2 program opens.
#include <unistd.h>

#include <numeric>

#include "dat/dat12_calls.h"
#include "dat/known_providers.h"
#include "test/registry/harness.h"
#include "test/support/process.h"

namespace {

constexpr char kFor12[] = "u1.2 nonthreadsafe default";

std::string absent_hardware(int entries) {
  std::string conf;
  for (int i = 0; i < entries; ++i) conf += stub_line("absent" + std::to_string(i), "absent");
  return conf;
}

std::string soft_and_twin() { return soft_line("soft", "lo 0") + soft_line("soft-tcp", "lo 0 tcp"); }

Lines listing(DAT_COUNT capacity, decltype(dat_registry_list_providers)* list = dat_registry_list_providers) {
  std::vector<DAT_PROVIDER_INFO> entries(capacity);
  std::vector<DAT_PROVIDER_INFO*> slots(capacity);
  std::iota(slots.begin(), slots.end(), entries.data());
  DAT_COUNT count = -1;
  MUST(list(capacity, &count, slots.data()));
  Lines names(count);
  for (int i = 0; i < count; ++i) names[i] = entries.at(i).ia_name;
  return names;
}

DAT_RETURN open_as_12(std::string name, DAT_UINT32 minor = 2) {
  Opened opened;
  return udapl_dat12_open(name.data(), 8, &opened.evd, &opened.ia, 1, minor, DAT_FALSE);
}

TEST(ShortListing, KeepsTheEntriesThatOpenInFileOrderAndLeavesNoneOpen) {
  with_conf(absent_hardware(12) + stub_line("works") + soft_and_twin(), [] {
    const support::Capture errors(STDERR_FILENO);
    EXPECT_EQ(listing(8), (Lines{"works", "soft"}));
    EXPECT_EQ(listing(8, udapl_dat12_list), (Lines{"works", "soft"}));
    EXPECT_EQ(listing(1), Lines{"works"});
    EXPECT_FALSE(stub_is_loaded());
    EXPECT_EQ(errors.text(), "");
    stub_history();
    EXPECT_EQ(listing(15).size(), 15U);
    EXPECT_EQ(stub_history(), Lines{}) << "with room for all, nothing is tried";
  });
}

TEST(ShortListing, AsksOurProvidersWithoutOpeningAnAdapter) {
  with_conf(soft_line("absent", "nosuch0 0") + soft_line("soft", "lo 0"), [] {
    setenv("DAPL_DBG_TYPE", "0x20", 1);
    const support::Capture errors(STDERR_FILENO);
    EXPECT_EQ(listing(1), Lines{"soft"});
    EXPECT_EQ(errors.text().find("opened soft"), std::string::npos);
    must_open("soft");
    EXPECT_MENTIONS(errors.text(), "opened soft");
  });
}

TEST(ShortListing, IsTheStartOfTheFileIfNothingOpens) {
  with_conf(absent_hardware(3), [] { EXPECT_EQ(listing(2), (Lines{"absent0", "absent1"})); });
}

TEST(ShortListing, PrefersTheCallersVersion) {
  with_conf(soft_line("old", "lo 0", "u1.2") + stub_line("new") + soft_line("older", "lo 0", "u1.2"), [] {
    EXPECT_EQ(listing(2), Lines{"new"});
    EXPECT_EQ(listing(2, udapl_dat12_list), (Lines{"old", "older"}));
  });
}

TEST(ShortListing, KeepsATcpEntryThatHasNoTwin) {
  with_conf(absent_hardware(3) + soft_line("tcp", "lo 0 tcp"), [] { EXPECT_EQ(listing(2), Lines{"tcp"}); });
}

TEST(ShortListing, KeepsWhatTheJobNamesWhetherOrNotItOpens) {
  with_conf(absent_hardware(12) + stub_line("works") + soft_and_twin(), [] {
    setenv("OMPI_MCA_btl_udapl_if_include", "soft-tcp,absent11", 1);
    EXPECT_EQ(listing(3), (Lines{"absent11", "works", "soft-tcp"}));
  });
}

TEST(Listing, ShowsOpenMpiNoTcpTwinEvenWithRoomForAll) {
  with_conf(soft_line("tcp", "lo 0 TCP") + soft_line("soft", "lo 0"), [] {
    EXPECT_EQ(listing(8), (Lines{"tcp", "soft"}));
    setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
    EXPECT_EQ(listing(8), Lines{"soft"});
  });
}

TEST(AJobAcrossHosts, SeesNoLoopbackEntryButOpensOneByName) {
  const std::string conf = soft_and_twin() + soft_line("numeric", "127.0.0.1") + stub_line("lower", "lo0 0");
  for (const auto& counts :
       {std::pair{"PMI_SIZE", "MPI_LOCALNRANKS"}, std::pair{"MPI_NRANKS", "MPI_LOCALNRANKS"},
        std::pair{"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},
        std::pair{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"}})
    with_conf(conf, [&] {
      setenv(counts.first, "4", 1);
      setenv(counts.second, "4", 1);
      EXPECT_EQ(listed_names().at(0), "soft");
      setenv(counts.second, "3", 1);
      EXPECT_EQ(listed_names(), Lines{"lower"});
      EXPECT_EQ(listing(1, udapl_dat12_list), Lines{"lower"});
      MUST(try_open("soft").status);
      setenv("I_MPI_DEVICE", "rdssm:soft", 1);
      EXPECT_EQ(listed_names(), (Lines{"soft", "lower"}));
    });
}

TEST(AJobAcrossHosts, IsWhatSlurmSaysUnlessALauncherCountsRanks) {
  with_conf(soft_line("soft", "lo 0"), [] {
    setenv("SLURM_STEP_NUM_NODES", "2", 1);
    EXPECT_EQ(listing(8), Lines{});
    setenv("PMI_SIZE", "2", 1);
    EXPECT_EQ(listing(8), Lines{});
    setenv("MPI_LOCALNRANKS", "2", 1);
    EXPECT_EQ(listing(8), Lines{"soft"});
  });
}

TEST(AJobAcrossHosts, SeesTheSoftwareEntriesOnceTheyAreMovedOffLoopback) {
  with_conf(soft_and_twin() + stub_line("other", "lo 0"), [] {
    setenv("SLURM_STEP_NUM_NODES", "2", 1);
    for (const char* still_loopback : {"", "lo", "127.0.0.2"}) {
      setenv("DAPL_SOFT_NETDEV", still_loopback, 1);
      EXPECT_EQ(listing(8), Lines{});
    }
    setenv("DAPL_SOFT_NETDEV", "eth0", 1);
    EXPECT_EQ(listing(8), (Lines{"soft", "soft-tcp"}));
  });
}

TEST(Dat12Entries, GetTheProviderThatConnectsAsTheirLibraryDid) {
  const std::pair<const char*, const char*> cases[] = {
      {"libdaplcma.so.1", "libdaplofa.so.2"},
      {"/usr/local/ofed/lib64/libdaplcma.so", "libdaplofa.so.2"},
      {"libdaplscm.so.1.0.2", "libdaploscm.so.2"},
      {"libdaplscm.so.2", "libdaploscm.so.2"},
      {"/opt/libdaplsoft.so.2", "/opt/libdaplsoft.so.2"},
      {"/libdaplcma.so/libvendor.so", nullptr}};
  for (const auto& [library, expected] : cases)
    EXPECT_STREQ(dat::library_for({.major = 1, .minor = 2, .library = library}), expected);
  EXPECT_STREQ(dat::library_for({.major = 2, .library = "libdaplcma.so.2"}), "libdaplcma.so.2");
}

TEST(Dat12Entries, OpenOnlyFor12ProgramsAndNeverLoadA12Library) {
  with_conf(soft_line("old", "lo 0", "u1.2") + stub_line("vendor", "dev 1", kFor12) +
                stub_line("both", "first", kFor12) + stub_line("both", "second"),
            [] {
              const DAT_PROVIDER_INFO info{"old", 1, 2, DAT_FALSE};
              const DAT_PROVIDER table{};
              EXPECT_REFUSED(dat_registry_add_provider(&table, &info), DAT_PROVIDER_ALREADY_REGISTERED);
              MUST(open_as_12("old"));
              EXPECT_REFUSED(open_as_12("old", 1), DAT_PROVIDER_NOT_FOUND, DAT_MINOR_NOT_FOUND);
              EXPECT_REFUSED(try_open("old").status, DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
              EXPECT_REFUSED(try_open("old", 1, 2).status, DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND);
              EXPECT_REFUSED(open_as_12("vendor"), DAT_PROVIDER_NOT_FOUND);
              MUST(open_as_12("both"));
              EXPECT_EQ(stub_history(), (Lines{"init both second", "open both"}));
            });
}

}  // namespace
