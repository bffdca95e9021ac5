// A test skips when the adapter says that it lacks a feature, so a provider that lost one would excuse
// itself. The lists in test/skips/ say which skips are right; test/skips/README.md has their format.
#pragma once

#include <gtest/gtest.h>

#include <istream>
#include <string>
#include <vector>

namespace support {

// Fails each test of an adapter that skips without being listed, or is listed and does not skip.
class ExpectedSkips : public testing::EmptyTestEventListener {
 public:
  enum class Rule { MustRun, MaySkip, MustSkip };

  // Watches this run with the lists in the folder DAT_TEST_SKIPS. Without that variable any test may skip.
  static void watch_this_run();

  // Throws if the list is malformed.
  void read(std::istream& list, const std::string& list_name);
  // `test` is "Fixture.Name"; `adapter` is "NAME" or "NAME@PROFILE".
  Rule rule_for(const std::string& test, const std::string& adapter) const;

 private:
  struct Line {
    std::vector<std::string> adapters;
    std::string test;
    Rule rule;
  };

  void OnTestEnd(const testing::TestInfo& test) override;

  std::vector<Line> lines_;
};

}  // namespace support
