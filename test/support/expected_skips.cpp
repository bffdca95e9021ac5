#include "test/support/expected_skips.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>
#include <stdexcept>

namespace support {

void ExpectedSkips::watch_this_run() {
  const char* folder = std::getenv("DAT_TEST_SKIPS");
  if (folder == nullptr || *folder == '\0') return;
  auto skips = std::make_unique<ExpectedSkips>();
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".skips") continue;
    std::ifstream list(file.path());
    skips->read(list, file.path());
  }
  testing::UnitTest::GetInstance()->listeners().Append(skips.release());
}

void ExpectedSkips::read(std::istream& list, const std::string& list_name) {
  std::vector<std::string> adapters;
  int number = 0;
  for (std::string text; std::getline(list, text);) {
    ++number;
    std::istringstream line(text.substr(0, text.find('#')));
    std::string keyword;
    if (!(line >> keyword)) continue;
    const std::vector<std::string> patterns(std::istream_iterator<std::string>(line), {});
    const bool is_rule = (keyword == "skips" || keyword == "may-skip") && !adapters.empty();
    if (patterns.empty() || (keyword != "on" && !is_rule)) {
      throw std::runtime_error(list_name + ':' + std::to_string(number) +
                               R"(: expected "on ADAPTER...", and below it "skips" or "may-skip TEST...")");
    }
    if (keyword == "on") {
      adapters = patterns;
      continue;
    }
    for (const std::string& test : patterns)
      lines_.push_back({adapters, test, keyword == "skips" ? Rule::MustSkip : Rule::MaySkip});
  }
}

ExpectedSkips::Rule ExpectedSkips::rule_for(const std::string& test, const std::string& adapter) const {
  const auto names_adapter = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), adapter.c_str(), 0) == 0;
  };
  Rule rule = Rule::MustRun;
  for (const Line& line : lines_) {
    if (fnmatch(line.test.c_str(), test.c_str(), 0) == 0 && std::ranges::any_of(line.adapters, names_adapter))
      rule = std::max(rule, line.rule);
  }
  return rule;
}

// ON_EVERY_ADAPTER names a test "On/Fixture" and "Name/adapter", and its parameter prints in quotes.
void ExpectedSkips::OnTestEnd(const testing::TestInfo& test) {
  const std::string fixture = test.test_suite_name();
  const std::string parameter = test.value_param() != nullptr ? test.value_param() : "";
  if (!fixture.starts_with("On/") || !parameter.starts_with('"') || test.result()->Failed()) return;
  const std::string short_name = test.name();
  const std::string name = fixture.substr(3) + '.' + short_name.substr(0, short_name.find('/'));
  std::string adapter = parameter.substr(1, parameter.size() - 2);
  if (const char* profile = std::getenv("DAT_TEST_PROFILE")) adapter += std::string("@") + profile;

  const Rule rule = rule_for(name, adapter);
  if (test.result()->Skipped() && rule == Rule::MustRun)
    ADD_FAILURE() << name << " skipped on " << adapter << ", and no list in DAT_TEST_SKIPS expects that";
  else if (!test.result()->Skipped() && rule == Rule::MustSkip)
    ADD_FAILURE() << name << " ran on " << adapter << "; take it off the list in DAT_TEST_SKIPS";
}

}  // namespace support
