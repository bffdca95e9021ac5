#include "test/verbs/two_guests.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

namespace verbs_test {
namespace {

std::string lab_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) fail("this test needs test/lab/run --pair");
  return value;
}

std::string test_name() {
  std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  std::ranges::replace(name, '/', '-');
  return name;
}

}  // namespace

bool TwoGuests::is_active() { return lab_variable("LAB_GUEST") == "1"; }
std::string TwoGuests::peer_address() { return lab_variable("LAB_PEER"); }
std::string TwoGuests::peer_mac() { return is_active() ? "02:00:00:00:00:02" : "02:00:00:00:00:01"; }

void TwoGuests::meet(const std::string& stage) { shell("lab-barrier " + test_name() + '-' + stage); }

Contact TwoGuests::exchange(Contact contact) {
  const std::string path = lab_variable("LAB_OUT") + "/contact-" + test_name();
  if (!is_active()) std::ofstream(path).write(reinterpret_cast<const char*>(&contact), sizeof contact);
  meet("listening");
  const std::string bytes = read_file(path);
  if (bytes.size() != sizeof contact) fail("the passive guest left no contact");
  std::memcpy(&contact, bytes.data(), sizeof contact);
  return contact;
}

}  // namespace verbs_test
