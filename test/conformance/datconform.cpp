// datconform: the conformance suite as it is installed. It takes an adapter's name, and ends with a report.
#include <gtest/gtest.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "test/support/adapter.h"
#include "test/support/child.h"
#include "test/support/process.h"

namespace support {
namespace {

constexpr const char* kUsage =
    "Usage: datconform ADAPTER [--gtest_filter=PATTERN] [other GoogleTest options]\n"
    "Tests an entry of dat.conf on this host alone, and ends with a report. datinfo lists the entries.\n"
    "Exit status: 0 all passed; 1 some failed, or the adapter does not open; 2 bad usage.\n";

std::string first_line(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line.empty() ? "unknown" : line;
}

// What a bug report needs to say of the adapter. Throws if it does not open.
std::string describe_adapter(const std::string& name) {
  const Adapter ia(name);
  utsname host{};
  uname(&host);
  std::ostringstream text;
  text << "udapl:     " << UDAPL_VERSION << "\nsystem:    " << host.sysname << ' ' << host.release << ' '
       << host.machine << "\nadapter:   " << name << ", provider " << ia.attribute("DAT_IB_PROVIDER_NAME")
       << "\ndevice:    " << ia.attribute("DAT_IB_DEVICE_NAME") << " port "
       << ia.attribute("DAT_IB_PORT_NUMBER") << ", vendor " << ia.limits().vendor_name << '\n';

  const auto device = std::filesystem::path("/sys/class/infiniband") / ia.attribute("DAT_IB_DEVICE_NAME");
  std::error_code absent;
  if (!std::filesystem::exists(device, absent)) return text.str();
  const auto port = device / "ports" / ia.attribute("DAT_IB_PORT_NUMBER");
  std::string driver = std::filesystem::read_symlink(device / "device/driver", absent).filename();
  if (driver.empty()) driver = ia.is_soft_roce() ? "rxe" : ia.is_soft_iwarp() ? "siw" : "unknown";
  text << "driver:    " << driver << "\nfirmware:  " << first_line(device / "fw_ver")
       << "\nlink:      " << (ia.is_iwarp() ? "iWARP" : first_line(port / "link_layer")) << ", "
       << first_line(port / "rate") << ", MTU " << ia.attribute("DAT_IB_TRANSPORT_MTU") << '\n';
  return text.str();
}

void print_results(const testing::UnitTest& run) {
  std::cout << "results:   " << run.successful_test_count() << " passed, " << run.failed_test_count()
            << " failed, " << run.skipped_test_count() << " skipped\n";
  for (int i = 0; i < run.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *run.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      if (test.result()->Failed()) std::cout << "failed:    " << suite.name() << '.' << test.name() << '\n';
    }
  }
}

}  // namespace
}  // namespace support

int main(int argc, char** argv) {
  support::restart_without_malloc_cache(argv);
  // The tests are registered for this adapter, so it comes first. A child process inherits it.
  const bool names_adapter = argc > 1 && argv[1][0] != '-';
  if (names_adapter) setenv("DAT_TEST_ADAPTERS", argv[1], 1);
  const bool wants_help = argc > 1 && std::string_view(argv[1]) == "--help";
  if (!wants_help) {
    testing::InitGoogleTest(&argc, argv);
    support::play_role_if_child(argc, argv);
  }
  if (!names_adapter || argc != 2) {
    (wants_help ? std::cout : std::cerr) << support::kUsage;
    return wants_help ? 0 : 2;
  }

  std::string adapter;
  try {
    adapter = support::describe_adapter(argv[1]);
  } catch (const std::exception&) {
    std::cerr << "datconform: " << argv[1] << " does not open; \"datinfo " << argv[1] << "\" says why\n";
    return 1;
  }
  std::cout << adapter << std::flush;  // in case a test takes the host down
  const int status = RUN_ALL_TESTS();
  std::cout << "\n---- datconform report ----\n" << adapter;
  support::print_results(*testing::UnitTest::GetInstance());
  return status;
}
