// What a provider makes of the parameters in dat.conf, and of entries that cannot open. A process reads that
// file once, so each test runs in a child that writes its own.
#include <net/if.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "dat/conf_file.h"
#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/scoped_variable.h"

namespace support {
namespace {

ADAPTER_SUITE(Entries, AdapterTest);

// An adapter's line in dat.conf.
struct ConfLine {
  explicit ConfLine(const std::string& adapter) {
    for (const dat::ConfFile& file : dat::read_conf()) {
      const auto entry = std::ranges::find(file.entries, adapter, &dat::ConfEntry::name);
      if (entry == file.entries.end()) continue;
      library = entry->library;
      parameters = entry->parameters;
      return;
    }
    fail(adapter + " is not in dat.conf");
  }

  // Or the interface.
  std::string device() const { return parameters.substr(0, parameters.find(' ')); }
  bool names_an_interface() const { return if_nametoindex(device().c_str()) != 0; }

  std::string library;
  std::string parameters;
};

// Makes these names and parameters the whole of dat.conf.
void configure(const std::string& library, const std::map<std::string, std::string>& entries) {
  const int file = memfd_create("dat.conf", MFD_CLOEXEC);
  check_system_call(file >= 0, "memfd_create");
  for (const auto& [name, parameters] : entries) {
    dprintf(file, "%s u2.0 nonthreadsafe default %s dapl.2.0 \"%s\" \"\"\n", name.c_str(), library.c_str(),
            parameters.c_str());
  }
  setenv("DAT_OVERRIDE", ("/proc/self/fd/" + std::to_string(file)).c_str(), 1);
}

DAT_RETURN probe(std::string name) {
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  const DAT_RETURN result = dat_ia_open(name.data(), 8, &async_evd, &ia);
  return result == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) : result;
}

// The entry fails in silence. Gives the cause, which is printed on request.
std::string expect_unusable(std::string name, DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype) {
  std::array<DAT_RETURN, 2> results{};
  std::string unasked;
  std::string cause;
  {
    const Capture output(STDOUT_FILENO);
    const Capture errors(STDERR_FILENO);
    DAT_IA_HANDLE query = nullptr;
    results = {probe(name), dat_ib_open_query(name.data(), &query, 0, nullptr, 0, nullptr)};
    unasked = errors.text();
    const ScopedVariable explained("DAPL_DBG_TYPE", "1");
    probe(name);
    unasked += output.text();
    cause = errors.text();
  }
  for (const DAT_RETURN result : results) EXPECT_REFUSED(result, type, subtype);
  EXPECT_EQ(unasked, "") << name;
  return cause;
}

CHILD_ROLE(probes_absent_devices) {
  const ConfLine own(argument);
  configure(own.library, {{"absent", "absent0 1"}, {"alias", "mic9:ib 1"}, {"present", own.parameters}});
  for (const auto& [name, quoted] : {std::pair("absent", "\"absent0\""), std::pair("alias", "\"mic9:ib\"")}) {
    const std::string cause = expect_unusable(name, DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);
    EXPECT_MENTIONS(cause, quoted);
    EXPECT_MENTIONS(cause, ' ' + own.device());
  }
  const Host host("present");
  const Pair pair(host);
  transfer(pair.active, pair.passive);
}

TEST_P(Entries, ForAnAbsentDeviceFailSilentlyNameThosePresentAndSpareLaterOnes) {
  EXPECT_EQ(Child("probes_absent_devices", adapter_name()).wait(), 0);
}

CHILD_ROLE(probes_blank_parameters) {
  configure(ConfLine(argument).library, {{"blank", " "}});
  EXPECT_MENTIONS(expect_unusable("blank", DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE), "\" \"");
}

TEST_P(Entries, WithBlankParametersAreRefusedAndQuoted) {
  EXPECT_EQ(Child("probes_blank_parameters", adapter_name()).wait(), 0);
}

// In a new network namespace, the loopback interface has no address yet.
CHILD_ROLE(probes_a_bare_interface) {
  const bool isolated = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0;
  parent.tell(isolated);
  if (!isolated) return;
  configure(ConfLine(argument).library, {{"bare", "lo 0"}});
  EXPECT_MENTIONS(expect_unusable("bare", DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                  "\"lo\" has no IP address");
}

TEST_P(Entries, ForAnInterfaceWithNoAddressHaveACodeOfTheirOwn) {
  SKIP_UNLESS(ConfLine(adapter_name()).names_an_interface());
  Child child("probes_a_bare_interface", adapter_name());
  if (!child.hear<bool>()) GTEST_SKIP() << "this user cannot make a network namespace";
  EXPECT_EQ(child.wait(), 0);
}

CHILD_ROLE(opens_other_spellings) {
  const ConfLine own(argument);
  const auto address = parent.hear<Address>();
  std::map<std::string, std::string> entries{{"usual", own.parameters}, {"no-port", own.device()}};
  if (own.names_an_interface()) {
    entries.insert({{"any-port", own.device() + " 2"},
                    {"number", ipv4_text(address) + " 0"},
                    {"number-alone", ipv4_text(address)}});
  }
  configure(own.library, entries);
  const Adapter usual("usual");
  for (const auto& entry : entries) {
    const Adapter other(entry.first);
    EXPECT_EQ(other.attribute("DAT_IB_GID"), usual.attribute("DAT_IB_GID")) << entry.first;
    EXPECT_TRUE(!address.is_ipv4() || other.address() == address) << entry.first;
  }
}

TEST_P(Entries, MayLeaveOutThePortOrGiveAnInterfacesAddress) {
  Child child("opens_other_spellings", adapter_name());
  child.tell(Adapter(adapter_name()).address());
  EXPECT_EQ(child.wait(), 0);
}

std::vector<DAT_PROVIDER_INFO> listed_entries() {
  std::vector<DAT_PROVIDER_INFO> entries(256);
  std::vector<DAT_PROVIDER_INFO*> slots;
  slots.reserve(entries.size());
  for (DAT_PROVIDER_INFO& entry : entries) slots.push_back(&entry);
  DAT_COUNT count = 0;
  MUST(dat_registry_list_providers(slots.size(), &count, slots.data()));
  entries.resize(count);
  return entries;
}

// On a host without RDMA, the shipped file leads through every verbs provider with no device.
CHILD_ROLE(probes_the_whole_registry) {
  std::map<std::string, DAT_RETURN> results;
  std::string printed;
  {
    const Capture output(STDOUT_FILENO);
    for (const DAT_PROVIDER_INFO& entry : listed_entries()) results[entry.ia_name] = probe(entry.ia_name);
    printed = output.text();
  }
  EXPECT_EQ(printed, "");
  MUST(results.at(argument));
  for (const auto& [name, result] : results) {
    const DAT_RETURN type = DAT_GET_TYPE(result);
    EXPECT_TRUE(type == DAT_SUCCESS || type == DAT_PROVIDER_NOT_FOUND || type == DAT_INVALID_ADDRESS)
        << name << " gave " << describe_result(result);
  }
}

TEST_P(Entries, CanAllBeProbedInSilenceAndEachFailureHasACause) {
  EXPECT_EQ(Child("probes_the_whole_registry", adapter_name()).wait(), 0);
}

}  // namespace
}  // namespace support
