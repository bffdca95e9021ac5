#pragma once

#include "test/verbs/fixtures.h"

namespace verbs_test {

// A test that runs on both guests of `test/lab/run --pair` at once.
class TwoGuests : public VerbsTest {
 protected:
  static bool is_active();
  static std::string peer_address();
  static std::string peer_mac();

  // Waits until the other guest has reached the same stage of the same test.
  static void meet(const std::string& stage);
  // Gives both guests the passive one's contact.
  static Contact exchange(Contact contact);
};

}  // namespace verbs_test
