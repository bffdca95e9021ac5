#include "test/support/adapter_test.h"

#include <cctype>
#include <cstdlib>
#include <sstream>

namespace support {

std::vector<std::string> adapter_names() {
  const char* setting = std::getenv("DAT_TEST_ADAPTERS");
  std::istringstream list(setting != nullptr && *setting != '\0' ? setting : "ofa-v2-soft");
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

std::string adapter_label(const testing::TestParamInfo<std::string>& info) {
  std::string label = info.param;
  for (char& letter : label) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '_';
  }
  return label;
}

HostTest::HostTest() = default;
HostTest::~HostTest() = default;

PairTest::PairTest(const SideOptions& options) : active(host, options), passive(host, options) {
  connect(active, passive);
}

PairTest::~PairTest() = default;

}  // namespace support
