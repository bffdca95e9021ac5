#include <gtest/gtest.h>

#include "test/support/child.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  support::play_role_if_child(argc, argv);
  return RUN_ALL_TESTS();
}
