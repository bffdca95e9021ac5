// One rank of a job that job_test.py directs: rank ADAPTER. It prints its address and qualifier, and then
// answers each command on standard input with "ok". Connections are numbered in the order they are made.
#include <fmt/format.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <iostream>
#include <vector>

#include "tools/datperf/adapter.h"
#include "tools/datperf/error.h"

namespace {

using datperf::check;

constexpr uint64_t kDepth = 16;
constexpr useconds_t kPause = 2000;

// As numbers, to pass it through the test.
using AddressWords = std::array<uint32_t, sizeof(sockaddr_in6) / sizeof(uint32_t)>;

DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  DAT_COUNT more = 0;
  DAT_RETURN status = DAT_SUCCESS;
  do {
    status = dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
  } while (DAT_GET_TYPE(status) == DAT_INTERRUPTED_CALL);
  check(status, "dat_evd_wait");
  return event;
}

class Rank {
 public:
  explicit Rank(const char* name) : adapter_(name, datperf::Adapter::kAlignment) {
    AddressWords address{};
    std::memcpy(address.data(), adapter_.address(),
                adapter_.address()->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof address);
    fmt::print("{} {}\n", fmt::join(address, " "), adapter_.listen(arrivals_));
  }

  void obey(const std::string& command) {
    if (command == "connect") connect();
    if (command == "accept") accept();
    if (command == "established" && next_event(connections_).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
      throw std::runtime_error("no connection");
    if (command == "receive") receive(named_endpoint());
    if (command == "send") send(named_endpoint());
    std::cout << "ok" << std::endl;

    // These go on for ever.
    if (command == "exchange") exchange(named_endpoint());
    while (command == "block") next_event(receives_);
    for (DAT_EVENT event; command == "poll"; usleep(kPause)) {
      for (DAT_EVD_HANDLE evd : {receives_, requests_}) dat_evd_dequeue(evd, &event);
    }
  }

 private:
  DAT_EP_HANDLE add_endpoint() {
    return endpoints_.emplace_back(
        adapter_.create_endpoint(receives_, requests_, connections_, kDepth, kDepth));
  }
  DAT_EP_HANDLE named_endpoint() const {
    size_t number = 0;
    std::cin >> number;
    return endpoints_.at(number);
  }

  void connect() {
    AddressWords address{};
    DAT_CONN_QUAL qualifier = 0;
    for (uint32_t& word : address) std::cin >> word;
    std::cin >> qualifier;
    check(dat_ep_connect(add_endpoint(), reinterpret_cast<DAT_IA_ADDRESS_PTR>(address.data()), qualifier,
                         DAT_TIMEOUT_INFINITE, 0, nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
  }
  void accept() {
    const DAT_CR_HANDLE request = next_event(arrivals_).event_data.cr_arrival_event_data.cr_handle;
    check(dat_cr_accept(request, add_endpoint(), 0, nullptr), "dat_cr_accept");
  }
  void receive(DAT_EP_HANDLE ep) const {
    DAT_LMR_TRIPLET into = adapter_.segment(0, 8);
    check(dat_ep_post_recv(ep, 1, &into, {}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_recv");
  }
  void send(DAT_EP_HANDLE ep) const {
    DAT_LMR_TRIPLET from = adapter_.segment(8, 8);
    check(dat_ep_post_send(ep, 1, &from, {}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_send");
  }
  [[noreturn]] void exchange(DAT_EP_HANDLE ep) const {
    for (;; usleep(kPause)) {
      receive(ep);
      send(ep);
      for (DAT_EVD_HANDLE evd : {receives_, requests_}) next_event(evd);
    }
  }

  const datperf::Adapter adapter_;
  DAT_EVD_HANDLE receives_ = adapter_.create_evd(4 * kDepth, DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE requests_ = adapter_.create_evd(4 * kDepth, DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE connections_ = adapter_.create_evd(kDepth, DAT_EVD_CONNECTION_FLAG);
  DAT_EVD_HANDLE arrivals_ = adapter_.create_evd(kDepth, DAT_EVD_CR_FLAG);
  std::vector<DAT_EP_HANDLE> endpoints_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  Rank rank(argv[1]);
  std::fflush(stdout);
  for (std::string command; std::cin >> command;) rank.obey(command);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "rank: %s\n", error.what());
  return 1;
}
