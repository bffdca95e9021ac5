#include <gtest/gtest.h>

#include "test/support/child.h"
#include "test/support/expected_skips.h"
#include "test/support/process.h"

int main(int argc, char** argv) {
  support::restart_without_malloc_cache(argv);
  testing::InitGoogleTest(&argc, argv);
  support::play_role_if_child(argc, argv);
  support::ExpectedSkips::watch_this_run();
  return RUN_ALL_TESTS();
}
