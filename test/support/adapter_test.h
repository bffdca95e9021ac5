// Tests that run once on each adapter named in DAT_TEST_ADAPTERS.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "test/support/pair.h"

// Runs the TEST_Ps of a fixture on every adapter, as On/Fixture.Test/adapter_name.
#define ON_EVERY_ADAPTER(Fixture)                                                        \
  INSTANTIATE_TEST_SUITE_P(On, Fixture, ::testing::ValuesIn(::support::adapter_names()), \
                           ::support::adapter_label)

// Defines a fixture that adds nothing to its base, and runs it on every adapter.
#define ADAPTER_SUITE(Fixture, Base)                                       \
  class Fixture : public Base {}; /* NOLINT(bugprone-macro-parentheses) */ \
  ON_EVERY_ADAPTER(Fixture)

#define SKIP_UNLESS(capability) \
  if (!(capability)) GTEST_SKIP() << "the adapter does not report " #capability

namespace support {

// The comma-separated dat.conf names in DAT_TEST_ADAPTERS; by default ofa-v2-soft.
std::vector<std::string> adapter_names();
std::string adapter_label(const testing::TestParamInfo<std::string>& info);

// Opens nothing.
class AdapterTest : public testing::TestWithParam<std::string> {
 protected:
  static const std::string& adapter_name() { return GetParam(); }
};

// Has the adapter open, with a zone.
class HostTest : public AdapterTest {
 protected:
  HostTest();
  ~HostTest() override;

  Host host{adapter_name()};
  Adapter& ia = host.ia;
  Zone& zone = host.zone;
};

// Has two connected sides on that adapter.
class PairTest : public HostTest {
 protected:
  explicit PairTest(const SideOptions& options = {});
  ~PairTest() override;

  Side active;
  Side passive;
};

}  // namespace support
