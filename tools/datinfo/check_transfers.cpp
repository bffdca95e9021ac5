#include <dat2/dat_ib_extensions.h>
#include <fmt/format.h>

#include <cstring>
#include <numeric>
#include <tuple>

#include "tools/datinfo/adapter.h"

namespace datinfo {
namespace {

constexpr size_t kWords = 8192;  // Many packets on any network.
constexpr DAT_SEG_LENGTH kBytes = kWords * sizeof(uint64_t);
constexpr DAT_DTO_COOKIE kCookie{};
constexpr auto kSignalled = DAT_COMPLETION_DEFAULT_FLAG;

// The trial's time limit ends a wait that nothing else does.
DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  require(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining), "dat_evd_wait");
  return event;
}

Failure unexpected(const DAT_EVENT& event) {
  return Failure(fmt::format("the connection ended with event {:#x}; set DAPL_DBG_TYPE=0xb to trace it",
                             static_cast<unsigned>(event.event_number)));
}

void expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  if (const DAT_EVENT event = next_event(evd); event.event_number != number) throw unexpected(event);
}

DAT_EVENT expect_completion(DAT_EVD_HANDLE evd) {
  const DAT_EVENT event = next_event(evd);
  if (const int status = event.event_data.dto_completion_event_data.status)
    throw Failure(fmt::format("it completed with DTO status {}; check the link and dmesg", status));
  return event;
}

void verify(bool correct) {
  if (!correct) throw Failure("it completed, but the data is wrong; take this adapter out of service");
}

DAT_EVD_HANDLE make_evd(const Adapter& adapter, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  require(dat_evd_create(adapter.ia, 16, DAT_HANDLE_NULL, flags, &evd), "dat_evd_create");
  return evd;
}

struct End {
  End(const Adapter& adapter, std::vector<uint64_t>& memory)
      : words(memory),
        completions(make_evd(adapter, DAT_EVD_DTO_FLAG)),
        connections(make_evd(adapter, DAT_EVD_CONNECTION_FLAG)) {
    const int atomic = adapter.reports(DAT_IB_ATTR_FETCH_AND_ADD) || adapter.reports(DAT_IB_ATTR_CMP_AND_SWAP)
                           ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC
                           : 0;
    const Keys keys = adapter.register_memory(
        words.data(), kBytes, static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_ALL_FLAG | atomic));
    local = {reinterpret_cast<DAT_VADDR>(words.data()), kBytes, keys.local};
    remote = {local.virtual_address, kBytes, keys.remote};
    require(dat_ep_create(adapter.ia, adapter.pz, completions, completions, connections, nullptr, &ep),
            "dat_ep_create");
  }

  void post_receive() { require(dat_ep_post_recv(ep, 1, &local, kCookie, kSignalled), "dat_ep_post_recv"); }

  std::vector<uint64_t>& words;
  DAT_EVD_HANDLE completions;
  DAT_EVD_HANDLE connections;
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  DAT_LMR_TRIPLET local{};
  DAT_RMR_TRIPLET remote{};
};

// Each step starts with different data at the two ends. Only the active end makes requests, as iWARP prefers.
class Loopback {
 public:
  explicit Loopback(const std::string& name) : adapter_(name) {}

  const Adapter& adapter() const { return adapter_; }

  void refill() {
    std::iota(active_.words.begin(), active_.words.end(), next_word_ += kWords);
    std::iota(passive_.words.begin(), passive_.words.end(), next_word_ += kWords);
  }

  void connect() {
    DAT_EVD_HANDLE requests = make_evd(adapter_, DAT_EVD_CR_FLAG);
    DAT_CONN_QUAL qualifier = 0;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    require(dat_psp_create_any(adapter_.ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp),
            "dat_psp_create_any");
    require(dat_ep_connect(active_.ep, adapter_.limits.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0,
                           nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
            "dat_ep_connect");
    require(dat_cr_accept(await_request(requests), passive_.ep, 0, nullptr), "dat_cr_accept");
    expect_event(active_.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    expect_event(passive_.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    require(dat_psp_free(psp), "dat_psp_free");
  }

  void send() {
    passive_.post_receive();
    finish(dat_ep_post_send(active_.ep, 1, &active_.local, kCookie, kSignalled));
    const DAT_EVENT received = expect_completion(passive_.completions);
    verify(received.event_data.dto_completion_event_data.transfered_length == kBytes &&
           active_.words == passive_.words);
  }

  // A write's own completion does not prove arrival on every transport; a later message does.
  void write() {
    passive_.post_receive();
    finish(dat_ep_post_rdma_write(active_.ep, 1, &active_.local, kCookie, &passive_.remote, kSignalled));
    finish(dat_ep_post_send(active_.ep, 0, nullptr, kCookie, kSignalled));
    expect_completion(passive_.completions);
    verify(active_.words == passive_.words);
  }

  void read() {
    finish(dat_ep_post_rdma_read(active_.ep, 1, &active_.local, kCookie, &passive_.remote, kSignalled));
    verify(active_.words == passive_.words);
  }

  void write_immediate() {
    constexpr DAT_UINT32 kImmediate = 0x12345678;
    passive_.post_receive();
    finish(dat_ib_post_rdma_write_immed(active_.ep, 1, &active_.local, kCookie, &passive_.remote, kImmediate,
                                        kSignalled));
    DAT_IB_EXTENSION_EVENT_DATA data{};
    memcpy(&data, expect_completion(passive_.completions).event_extension_data, sizeof data);
    verify(data.val.immed.data == kImmediate && active_.words == passive_.words);
  }

  void fetch_and_add() {
    auto [local, remote, before] = first_word();
    finish(dat_ib_post_fetch_and_add(active_.ep, 5, &local, kCookie, &remote, kSignalled));
    verify(active_.words[0] == before && passive_.words[0] == before + 5);
  }

  void compare_and_swap() {
    auto [local, remote, before] = first_word();
    finish(dat_ib_post_cmp_and_swap(active_.ep, before, 7, &local, kCookie, &remote, kSignalled));
    verify(active_.words[0] == before && passive_.words[0] == 7);
  }

  void disconnect() {
    require(dat_ep_disconnect(active_.ep, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
    expect_event(active_.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_event(passive_.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
  }

 private:
  // Watches the active end too, since a connect that fails brings no request.
  DAT_CR_HANDLE await_request(DAT_EVD_HANDLE requests) const {
    DAT_EVENT event{};
    DAT_COUNT remaining = 0;
    while (dat_evd_wait(requests, 50'000, 1, &event, &remaining) != DAT_SUCCESS)
      if (dat_evd_dequeue(active_.connections, &event) == DAT_SUCCESS) throw unexpected(event);
    return event.event_data.cr_arrival_event_data.cr_handle;
  }

  void finish(DAT_RETURN posted) const {
    require(posted, "the post");
    expect_completion(active_.completions);
  }

  std::tuple<DAT_LMR_TRIPLET, DAT_RMR_TRIPLET, uint64_t> first_word() const {
    return {{active_.local.virtual_address, sizeof(uint64_t), active_.local.lmr_context},
            {passive_.remote.virtual_address, sizeof(uint64_t), passive_.remote.rmr_context},
            passive_.words[0]};
  }

  std::vector<uint64_t> active_memory_ = std::vector<uint64_t>(kWords);
  std::vector<uint64_t> passive_memory_ = active_memory_;
  Adapter adapter_;
  End active_{adapter_, active_memory_};
  End passive_{adapter_, passive_memory_};
  uint64_t next_word_ = 0x0123456789abcdef;
};

struct Step {
  const char* name;
  void (Loopback::*run)();
  const char* attribute = nullptr;  // What the provider must report, if it is an extension.
};

constexpr Step kSteps[] = {{"connect", &Loopback::connect},
                           {"send", &Loopback::send},
                           {"rdma_write", &Loopback::write},
                           {"rdma_read", &Loopback::read},
                           {"rdma_write_immediate", &Loopback::write_immediate, DAT_IB_ATTR_IMMED_DATA},
                           {"fetch_and_add", &Loopback::fetch_and_add, DAT_IB_ATTR_FETCH_AND_ADD},
                           {"compare_and_swap", &Loopback::compare_and_swap, DAT_IB_ATTR_CMP_AND_SWAP},
                           {"disconnect", &Loopback::disconnect}};

}  // namespace

void check_transfers(const std::string& name, const Note& note) {
  Loopback loopback(name);
  for (const Step& step : kSteps) {
    if (step.attribute && !loopback.adapter().reports(step.attribute)) {
      note({"checks", step.name, "not offered"});
      continue;
    }
    note({"checks", step.name, "failed"});  // It stands if the step throws, hangs or crashes.
    loopback.refill();
    (loopback.*step.run)();
    note({"checks", step.name, "ok"});
  }
}

}  // namespace datinfo
