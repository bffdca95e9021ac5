// An adapter and a connected pair of endpoints, made through libdat.so.1. The shared fixtures cannot serve,
// since they are built on the 2.0 headers.
#pragma once

#include <dat/dat_registry.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

// The call succeeds, or the test ends here.
#define MUST(call) must(#call, (call))

inline void must(const char* call, DAT_RETURN status) {
  if (status == DAT_SUCCESS) return;
  throw std::runtime_error((std::ostringstream() << call << " returned 0x" << std::hex << status).str());
}

constexpr DAT_RETURN failure(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

constexpr DAT_TIMEOUT kTimeout = 60'000'000;
constexpr DAT_VLEN kBeyond32Bits = (DAT_VLEN{1} << 32) + 8;
constexpr auto kSignalled = DAT_COMPLETION_DEFAULT_FLAG;

constexpr DAT_DTO_COOKIE cookie(DAT_UINT64 value) { return {.as_64 = value}; }

inline std::vector<std::string> adapter_names() {
  const char* list = getenv("DAT_TEST_ADAPTERS");
  std::istringstream in(list ? list : "ofa-v2-soft");
  std::vector<std::string> names;
  for (std::string name; getline(in, name, ',');) names.push_back(name);
  return names;
}

// An output that starts as garbage. A call that writes the larger structure of 2.0 overruns it, and fails the
// test.
template <class T>
class Output {
 public:
  Output() { std::fill(std::begin(bytes_), std::end(bytes_), kFill); }
  Output(const Output&) = delete;
  ~Output() { EXPECT_EQ(std::count(bytes_ + sizeof(T), std::end(bytes_), kFill), kGuard) << "overrun"; }

  T* get() { return reinterpret_cast<T*>(bytes_); }
  T* operator->() { return get(); }

 private:
  static constexpr unsigned char kFill = 0xa5;
  static constexpr int kGuard = 128;
  alignas(T) unsigned char bytes_[sizeof(T) + kGuard];
};

inline DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  Output<DAT_EVENT> event;
  DAT_COUNT remaining = 0;
  MUST(dat_evd_wait(evd, kTimeout, 1, event.get(), &remaining));
  if (event->event_number != number)
    throw std::runtime_error("got event " + std::to_string(event->event_number));
  EXPECT_EQ(event->evd_handle, evd);
  return *event.get();
}

// An endpoint with its EVDs, and memory that is registered with all rights.
struct End {
  DAT_LMR_TRIPLET local(size_t offset, DAT_VLEN length) const {
    return {lmr_context, 0xdeadbeef, reinterpret_cast<uintptr_t>(&memory[offset]), length};
  }
  DAT_RMR_TRIPLET remote(size_t offset, DAT_VLEN length) const {
    return {rmr_context, 0xdeadbeef, reinterpret_cast<uintptr_t>(&memory[offset]), length};
  }
  std::string text(size_t offset, size_t length) const { return memory.substr(offset, length); }

  // Gives the length.
  DAT_VLEN expect_completion(DAT_UINT64 with_cookie) const {
    const auto done = expect_event(transfers, DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
    EXPECT_EQ(done.status, DAT_DTO_SUCCESS);
    EXPECT_EQ(done.ep_handle, ep);
    EXPECT_EQ(done.user_cookie.as_64, with_cookie);
    return done.transfered_length;
  }

  std::string memory = std::string(4096, '.');
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;
  DAT_EVD_HANDLE transfers = nullptr;
  DAT_EVD_HANDLE connection = nullptr;
  DAT_EP_HANDLE ep = nullptr;
};

class Dat12Test : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    MUST(dat_ia_open(const_cast<char*>(GetParam().c_str()), 8, &async_evd, &ia));
    MUST(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, 0, nullptr));
    MUST(dat_pz_create(ia, &pz));
    requests = make_evd(DAT_EVD_CR_FLAG);
    for (End* end : {&active, &passive}) {
      MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = end->memory.data()}, end->memory.size(), pz,
                          DAT_MEM_PRIV_ALL_FLAG, &end->lmr, &end->lmr_context, &end->rmr_context, nullptr,
                          nullptr));
      end->transfers = make_evd(static_cast<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG));
      end->connection = make_evd(DAT_EVD_CONNECTION_FLAG);
      end->ep = make_ep(*end);
    }
    active.memory.replace(0, 10, "0123456789");
  }

  void TearDown() override { MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG)); }

  DAT_EVD_HANDLE make_evd(DAT_EVD_FLAGS flags, DAT_CNO_HANDLE cno = nullptr) const {
    DAT_EVD_HANDLE evd = nullptr;
    MUST(dat_evd_create(ia, 32, cno, flags, &evd));
    return evd;
  }

  DAT_EP_HANDLE make_ep(const End& end, const DAT_EP_ATTR* attr = nullptr) const {
    DAT_EP_HANDLE ep = nullptr;
    MUST(dat_ep_create(ia, pz, end.transfers, end.transfers, end.connection, attr, &ep));
    return ep;
  }

  static DAT_EP_PARAM parameters_of(DAT_EP_HANDLE ep) {
    Output<DAT_EP_PARAM> param;
    MUST(dat_ep_query(ep, DAT_EP_FIELD_ALL, param.get()));
    return *param.get();
  }

  void listen() { MUST(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp)); }

  // Starts to connect the active end, and gives what the listener hears.
  DAT_CR_ARRIVAL_EVENT_DATA request(std::string private_data = "") const {
    MUST(dat_ep_connect(active.ep, limits.ia_address_ptr, qualifier, kTimeout, private_data.size(),
                        private_data.data(), DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    return next_request();
  }

  DAT_CR_ARRIVAL_EVENT_DATA next_request() const {
    return expect_event(requests, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  }

  // Gives what the active end hears.
  DAT_CONNECTION_EVENT_DATA accept(DAT_CR_HANDLE cr, std::string private_data = "") const {
    MUST(dat_cr_accept(cr, passive.ep, private_data.size(), private_data.data()));
    expect_event(passive.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
    return expect_event(active.connection, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data;
  }

  void connect() {
    listen();
    accept(request().cr_handle);
  }

  // The target learns that earlier writes have landed from a message that follows them.
  void announce_writes() const {
    MUST(dat_ep_post_recv(passive.ep, 0, nullptr, cookie(0), kSignalled));
    MUST(dat_ep_post_send(active.ep, 0, nullptr, cookie(0), kSignalled));
    passive.expect_completion(0);
  }

  DAT_IA_HANDLE ia = nullptr;
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_ATTR limits{};
  DAT_PZ_HANDLE pz = nullptr;
  DAT_EVD_HANDLE requests = nullptr;
  DAT_CONN_QUAL qualifier = 0;
  DAT_PSP_HANDLE psp = nullptr;
  End active;
  End passive;
};

#define DAT12_SUITE(name)                                                    \
  class name : public Dat12Test {}; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, name, testing::ValuesIn(adapter_names()))
