// Many processes of an ordinary user connect all-to-all, as the ranks of a job do when it starts.
#include <sys/resource.h>

#include <deque>

#include "test/support/adapter_test.h"
#include "test/support/child.h"
#include "test/support/pair.h"

namespace soft_test {
namespace {

using namespace support;

constexpr rlim_t kUsualDescriptorLimit = 1024;

void limit_descriptors(rlim_t most) {
  const rlimit limit{most, most};
  check_system_call(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

double processor_seconds() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

// Connects to those before it, accepts those after it, and sends each its number.
CHILD_ROLE(rank) {
  limit_descriptors(kUsualDescriptorLimit);
  const auto [rank, size] = parent.hear<std::array<int, 2>>();
  const Host host(argument);
  const Buffer buffer(host.zone, (size + 1) * sizeof(uint64_t));
  const Evd transfers(host.ia, DAT_EVD_DTO_FLAG, 2 * size);
  const Evd events(host.ia, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, 2 * size);
  Contact own{host.ia.address()};
  Handle service_point(dat_psp_free);
  MUST(dat_psp_create_any(host.ia, &own.qualifier, events, DAT_PSP_CONSUMER_FLAG, service_point.out()));
  parent.tell(own);
  std::vector<Contact> earlier(rank);
  for (Contact& contact : earlier) contact = parent.hear<Contact>();
  parent.hear<bool>();

  const double start = processor_seconds();
  const auto word = [&](size_t index) { return buffer.local(index * sizeof(uint64_t), sizeof(uint64_t)); };
  std::deque<Endpoint> endpoints;
  const auto add_endpoint = [&]() -> const Endpoint& {
    endpoints.emplace_back(host.zone, transfers, transfers, events);
    endpoints.back().receive(word(endpoints.size()), 0);
    return endpoints.back();
  };
  for (const Contact& contact : earlier) add_endpoint().connect(contact);
  for (int established = 0; established < size - 1;) {
    const DAT_EVENT event = events.next();
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      add_endpoint().accept(event.event_data.cr_arrival_event_data.cr_handle);
    } else {
      ASSERT_EQ(event.event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
      ++established;
    }
  }
  buffer.set_word(0, rank);
  for (const Endpoint& endpoint : endpoints) endpoint.send(word(0), 0);
  for (size_t i = 0; i < 2 * endpoints.size(); ++i) transfers.expect_completion(0);
  uint64_t sum = 0;
  for (int i = 0; i <= size; ++i) sum += buffer.word(i * sizeof(uint64_t));
  EXPECT_EQ(sum, size * (size - 1) / 2U);
  parent.tell(processor_seconds() - start);
  parent.hear<bool>();
}

class WireUp : public AdapterTest {};
INSTANTIATE_TEST_SUITE_P(On, WireUp, testing::Values("ofa-v2-soft", "ofa-v2-soft-tcp"), adapter_label);

TEST_P(WireUp, AllToAllUnderTheUsualDescriptorLimit) {
  const char* const asked = std::getenv("DAT_TEST_RANKS");
  const int size = asked != nullptr ? std::stoi(asked) : kSanitized ? 8 : scaled(64, 256);
  std::deque<Child> ranks;
  std::vector<Contact> contacts;
  for (int rank = 0; rank < size; ++rank) {
    const Child& child = ranks.emplace_back("rank", adapter_name());
    child.tell(std::array{rank, size});
    const auto own = child.hear<Contact>();
    for (const Contact& contact : contacts) child.tell(contact);
    contacts.push_back(own);
  }

  const Clock::time_point start = Clock::now();
  for (const Child& child : ranks) child.tell(true);
  double used = 0;
  for (const Child& child : ranks) used += child.hear<double>();
  std::printf("%d processes in %.3f s; %.0f us of processor time for each connection\n", size,
              static_cast<double>(microseconds_since(start)) / 1e6, used * 2e6 / size / (size - 1));
  for (const Child& child : ranks) child.tell(true);
  for (Child& child : ranks) EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace soft_test
