#include "test/reliability/life.h"

#include <array>
#include <optional>

#include "test/reliability/interposer.h"
#include "test/support/buffer.h"
#include "test/support/names.h"

#define INSIST(call) insist(#call, [&] { return (call); })

namespace reliability {
namespace {

constexpr DAT_COUNT kEvdLength = 16;
constexpr DAT_SEG_LENGTH kMessageSize = 4096;
constexpr DAT_TIMEOUT kGlance = 20'000;

class Life {
 public:
  explicit Life(Mishap& mishap) : mishap_(mishap) {}
  Life(const Life&) = delete;
  Life& operator=(const Life&) = delete;
  ~Life() {
    if (ia_ != nullptr) dat_ia_close(ia_, DAT_CLOSE_ABRUPT_FLAG);
  }

  bool run(std::string adapter) {
    DAT_EVD_HANDLE async_evd = nullptr;
    INSIST(dat_ia_open(adapter.data(), kEvdLength, &async_evd, &ia_));
    INSIST(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, &limits_, 0, nullptr));
    create();
    use_optional_objects();
    while (!converse()) {
      excuse("the connection");
      for (const End& end : ends_) INSIST(dat_ep_reset(end.ep));
    }
    free();
    INSIST(dat_ia_close(ia_, DAT_CLOSE_GRACEFUL_FLAG));
    ia_ = nullptr;

    return failed_;
  }

 private:
  struct End {
    DAT_EP_HANDLE ep = nullptr;
    bool pending = false;  // An outcome is due.
    bool connected = false;
  };

  void excuse(const std::string& failure) {
    if (failed_) support::fail("a second failure: " + failure);
    if (!support::eventually([this] { return mishap_.has_struck(); }))
      support::fail("unexplained: " + failure);
    failed_ = true;
    mishap_.remedy();
  }

  template <class Call>
  void insist(const char* text, Call call) {
    for (;;) {
      enter_library();
      const DAT_RETURN result = call();
      leave_library();
      if (result == DAT_SUCCESS) return;
      excuse(std::string(text) + " gave " + support::describe_result(result));
    }
  }

  // A mishap that only delays things is remedied too.
  DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    for (const auto start = support::Clock::now();
         support::microseconds_since(start) < support::event_timeout();) {
      bool timed_out = false;
      insist("dat_evd_wait", [&] {
        const DAT_RETURN result = dat_evd_wait(evd, kGlance, 1, &event, &more);
        timed_out = DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED;
        return timed_out ? DAT_RETURN{DAT_SUCCESS} : result;
      });
      if (!timed_out) return event;
      if (mishap_.has_struck()) mishap_.remedy();
    }
    support::fail(evd == transfers_ ? "no completion came" : "no connection event came");
  }

  void create() {
    INSIST(dat_pz_create(ia_, &zone_));
    INSIST(dat_cno_fd_create(ia_, &cno_descriptor_, &cno_));
    INSIST(dat_evd_create(ia_, kEvdLength, nullptr, DAT_EVD_DTO_FLAG, &transfers_));
    INSIST(dat_evd_create(ia_, kEvdLength, cno_, DAT_EVD_DTO_FLAG, &receives_));
    INSIST(
        dat_evd_create(ia_, kEvdLength, nullptr, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connections_));
    INSIST(dat_lmr_create(ia_, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory_.data()}, memory_.size(), zone_,
                          DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr_, &local_key_, &remote_key_, nullptr,
                          nullptr));
    for (End& end : ends_)
      INSIST(dat_ep_create(ia_, zone_, receives_, transfers_, connections_, nullptr, &end.ep));
    INSIST(dat_psp_create_any(ia_, &qualifier_, connections_, DAT_PSP_CONSUMER_FLAG, &psp_));
  }

  void use_optional_objects() {
    DAT_HANDLE object = nullptr;
    if (limits_.max_rmrs > 0) {
      INSIST(dat_rmr_create(zone_, &object));
      INSIST(dat_rmr_free(object));
    }
    if (limits_.max_srqs > 0) {
      DAT_SRQ_ATTR attributes{.max_recv_dtos = 4, .max_recv_iov = 1, .low_watermark = DAT_SRQ_LW_DEFAULT};
      INSIST(dat_srq_create(ia_, zone_, &attributes, &object));
      INSIST(dat_srq_resize(object, 64));
      INSIST(dat_srq_free(object));
    }
  }

  void free() {
    INSIST(dat_psp_free(psp_));
    for (const End& end : ends_) INSIST(dat_ep_free(end.ep));
    INSIST(dat_lmr_free(lmr_));
    for (DAT_EVD_HANDLE evd : {transfers_, receives_, connections_}) INSIST(dat_evd_free(evd));
    INSIST(dat_cno_free(cno_));
    INSIST(dat_pz_free(zone_));
  }

  // False if a failure event came. Either way both ends are then disconnected.
  bool converse() {
    ++attempt_;
    INSIST(dat_ep_connect(active_.ep, limits_.ia_address_ptr, qualifier_, DAT_TIMEOUT_INFINITE,
                          sizeof attempt_, &attempt_, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    active_.pending = true;
    while (active_.pending || passive_.pending) take_connection_event();
    const bool succeeded = active_.connected && passive_.connected && transfer();
    // Both, since the mishap may lose the message that would tell the other.
    for (const End& end : ends_) {
      if (end.connected) INSIST(dat_ep_disconnect(end.ep, DAT_CLOSE_ABRUPT_FLAG));
    }
    while (active_.connected || passive_.connected) take_connection_event();
    return succeeded;
  }

  void take_connection_event() {
    const DAT_EVENT event = next_event(connections_);
    if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
      return answer(event.event_data.cr_arrival_event_data.cr_handle);
    }
    End& end = event.event_data.connect_event_data.ep_handle == active_.ep ? active_ : passive_;
    const bool established = event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
    if (!end.pending && (established || !end.connected))
      support::fail("one too many: " + support::describe_event(event));
    end.pending = false;
    end.connected = established;
  }

  // The request of an attempt that has failed may come late.
  void answer(DAT_CR_HANDLE request) {
    DAT_CR_PARAM parameters{};
    INSIST(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
    if (!active_.pending || *static_cast<const uint8_t*>(parameters.private_data) != attempt_) {
      return INSIST(dat_cr_reject(request, 0, nullptr));
    }
    INSIST(dat_cr_accept(request, passive_.ep, 0, nullptr));
    passive_.pending = true;
  }

  // A message goes from the first third of the memory to the second, and a write to the last.
  bool transfer() {
    const DAT_VADDR start = reinterpret_cast<uintptr_t>(memory_.data());
    DAT_LMR_TRIPLET source{start, kMessageSize, local_key_};
    DAT_LMR_TRIPLET received{start + kMessageSize, kMessageSize, local_key_};
    const DAT_RMR_TRIPLET written{start + 2 * kMessageSize, kMessageSize, remote_key_};
    memory_.fill(attempt_, 0, kMessageSize);
    INSIST(dat_ep_post_recv(passive_.ep, 1, &received, {}, {}));
    INSIST(dat_ep_post_rdma_write(active_.ep, 1, &source, {}, &written, {}));
    INSIST(dat_ep_post_send(active_.ep, 1, &source, {}, {}));
    const bool write_done = completes(transfers_);
    const bool send_done = completes(transfers_);
    if (!send_done) INSIST(dat_ep_disconnect(passive_.ep, DAT_CLOSE_ABRUPT_FLAG));
    if (!completes(receives_) || !write_done || !send_done) return false;
    if (!memory_.holds(attempt_, kMessageSize, kMessageSize) || !memory_.holds(attempt_, 2 * kMessageSize)) {
      support::fail("the data has changed");
    }
    return true;
  }

  bool completes(DAT_EVD_HANDLE evd) {
    return next_event(evd).event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
  }

  Mishap& mishap_;
  bool failed_ = false;
  support::Memory memory_{3 * kMessageSize};
  DAT_IA_HANDLE ia_ = nullptr;
  DAT_IA_ATTR limits_{};
  DAT_PZ_HANDLE zone_ = nullptr;
  DAT_CNO_HANDLE cno_ = nullptr;
  DAT_FD cno_descriptor_ = -1;
  DAT_EVD_HANDLE transfers_ = nullptr;
  DAT_EVD_HANDLE receives_ = nullptr;
  DAT_EVD_HANDLE connections_ = nullptr;
  DAT_LMR_HANDLE lmr_ = nullptr;
  DAT_LMR_CONTEXT local_key_ = 0;
  DAT_RMR_CONTEXT remote_key_ = 0;
  DAT_PSP_HANDLE psp_ = nullptr;
  DAT_CONN_QUAL qualifier_ = 0;
  uint8_t attempt_ = 0;
  std::array<End, 2> ends_;
  End& active_ = ends_[0];
  End& passive_ = ends_[1];
};

}  // namespace

bool live_through(const std::string& adapter, Mishap& mishap) { return Life(mishap).run(adapter); }

}  // namespace reliability
