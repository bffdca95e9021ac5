#include <dat2/dat_ib_extensions.h>

#include <cstring>
#include <numeric>
#include <tuple>

#include "tools/datinfo/end.h"

namespace datinfo {
namespace {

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

void trace_connection(const std::string& name, const Note&) {
  setenv("DAPL_DBG_TYPE", "0xb", 1);
  Loopback loopback(name);
  loopback.connect();
  loopback.send();
}

void check_transfers(const std::string& name, const Note& note) {
  Loopback loopback(name);
  note_path(loopback.adapter(), note);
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
