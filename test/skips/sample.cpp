// Each test passes or skips by its name, for skips-check to see what the lists make of that.
#include "test/support/adapter_test.h"

namespace support {
namespace {

ADAPTER_SUITE(Sample, AdapterTest);

TEST_P(Sample, Runs) { EXPECT_FALSE(adapter_name().empty()); }
TEST_P(Sample, Skips) { SKIP_UNLESS(adapter_name().empty()); }

}  // namespace
}  // namespace support
