#pragma once

#include <array>
#include <memory>
#include <optional>

#include "dapl/endpoint/configuration.h"
#include "dapl/endpoint/connection.h"
#include "dapl/endpoint/datagrams.h"
#include "dapl/endpoint/rmr.h"
#include "dapl/endpoint/srq_share.h"

namespace dapl {

// An endpoint (EP): a queue pair, and the operations that are posted to it until they complete. Its
// connection is an EndpointConnection, or for a datagram endpoint its Datagrams.
//
// endpoint.cpp makes and changes it, post.h and post.cpp post, and completion.h and completion.cpp take the
// device's reports.
class Endpoint final : public QueuePairEvents, public Object, public CacheAligned {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EP;
  using Counters = std::array<uint64_t, DCNT_EP_ALL_COUNTERS>;

  Endpoint(Adapter& adapter, const Configuration& configuration);
  ~Endpoint() override;

  // The consumer's control calls. Those that connect are in connect_calls.h.
  static void create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                     DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, const DAT_EP_ATTR* attributes,
                     DAT_EP_HANDLE* handle);
  static void create_with_srq(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                              DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, DAT_SRQ_HANDLE srq,
                              const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle);
  void query(DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* parameters);
  void modify(DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters);
  void get_status(DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle, DAT_BOOLEAN* requests_idle);
  void recv_query(DAT_COUNT* allocated, DAT_COUNT* span);
  void set_watermark(DAT_COUNT soft, DAT_COUNT hard);
  void reset();
  void free();

  // The consumer's posts, on the lane. `Pair` is the type of the queue pair: see api/transfer_calls.h.
  template <class Pair>
  DAT_RETURN post_recv(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                       DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept;
  template <class Pair>
  DAT_RETURN post_send(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                       DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) noexcept;
  template <class Pair>
  DAT_RETURN post_rdma_write(const Shortcuts& shortcuts, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                             DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_rdma_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                            const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_send_with_invalidate(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                       DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                       DAT_RMR_CONTEXT key) noexcept;
  DAT_RETURN post_rdma_read_to_rmr(const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                   const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_write_with_immediate(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                       const DAT_RMR_TRIPLET* remote, uint32_t immediate,
                                       uint32_t flags) noexcept;
  // `swap` is given for compare-and-swap alone.
  DAT_RETURN post_atomic(uint64_t operand, std::optional<uint64_t> swap, const DAT_LMR_TRIPLET* local,
                         DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, uint32_t flags) noexcept;
  DAT_RETURN post_datagram(DAT_COUNT count, DAT_LMR_TRIPLET* segments, const DAT_IB_ADDR_HANDLE* destination,
                           DAT_DTO_COOKIE cookie, uint32_t flags) noexcept;

  // The device's reports of completions, on the lane.
  static Endpoint& of(QueuePairEvents& events) { return static_cast<Endpoint&>(events); }
  inline void request_done(Status status) noexcept override;
  inline void receive_done(const Arrival& arrival) noexcept override;
  inline void shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept override;
  // For a success that stands for this many suppressed requests before it too.
  inline void requests_succeeded(uint32_t suppressed) noexcept;
  // These three are for a dequeue whose EVD is empty. They make the success of a request, or of the receive
  // of a plain send, its event. False, with nothing done, if the completion needs more than that.
  inline bool hand_out_request(DAT_EVENT& event) noexcept;
  inline bool hand_out_receive(uint32_t length, DAT_EVENT& event) noexcept;
  inline bool hand_out_shared_receive(SharedReceive* receive, uint32_t length, DAT_EVENT& event) noexcept;

  // For the rest of the core, under either lock.
  EndpointConnection& connection() { return connection_; }
  const Configuration& configuration() const { return configuration_; }
  QueuePair* queue_pair() const { return queue_pair_.get(); }
  bool is_datagram() const { return spec_.datagram; }
  // Throws unless this is a datagram endpoint that has a zone.
  Datagrams& datagrams();
  LocalEnd local_end(ConnectionEvents& events) const;
  void post_connection_event(std::unique_ptr<PrivateDataEvent> entry) noexcept;

  // Under the control lock.
  DAT_RETURN post_bind(const Binding& binding, DAT_RMR_HANDLE rmr, uint32_t bind_number,
                       DAT_RMR_COOKIE cookie, uint32_t& key) noexcept;
  void adopt_window(Rmr& rmr) noexcept { windows_.push_back(rmr); }

  // Under the lane.
  Counters& counters() { return counters_; }
  const OperationQueue& requests() const { return requests_; }
  const OperationQueue& receives() const { return receives_; }
  // Makes room for a request of this kind, or says why it would be refused.
  DAT_RETURN admit_request(uint8_t kind) noexcept;
  // Polls for the completions of outstanding requests.
  void collect_requests() noexcept;
  // Sleeps until the device may have a completion for an outstanding operation. Hold the control lock too.
  void await_completion(Guard& guard, Clock::duration timeout) noexcept;
  // Its own, or those that its shared queue has left.
  uint32_t receives_posted() const;
  // The request EVD and the receive EVD, each with the number of this endpoint's completions on it.
  std::array<std::pair<Evd*, uint32_t>, 2> unread_completions();
  // Completes a batch of outstanding operations as flushed. True if there are more.
  bool flush_some() noexcept;
  bool flushed_any() const { return flushed_any_; }

 private:
  ConnectionState state() const { return state_.load(std::memory_order_relaxed); }

  // endpoint.cpp
  void configure(const Configuration& next);
  void join_lanes(const Configuration& next);
  std::unique_ptr<QueuePair> make_successor(const QueuePairSpec& spec);
  void swap_queue_pair(std::unique_ptr<QueuePair>& other) noexcept;
  void prepare_queues(const Configuration& next, const QueuePairSpec& spec);
  void reserve_for_shared_receives();
  void discard_windows() noexcept;
  void give_up_records(Guard& guard, bool may_drop) noexcept;
  void count_as_user(int change) noexcept;
  void catch_up() noexcept;
  void device_failed(const Object* evd) noexcept override;

  // post.h, post.cpp
  struct Posting {
    uint8_t kind;
    DAT_CONTEXT cookie;
    uint64_t length;
    uint32_t flags;
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    uint32_t bind_number = 0;
  };
  template <class Post>
  DAT_RETURN submit(const Posting& posting, Post post) noexcept;
  DAT_RETURN post_any_recv(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                           DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_any_send(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                           DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_any_rdma_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                 const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_rdma(Request::Opcode opcode, Posting posting, DAT_COUNT count,
                       const DAT_LMR_TRIPLET* segments, const DAT_RMR_TRIPLET* remote,
                       uint32_t immediate) noexcept;
  inline bool is_plain_request(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, uint32_t flags,
                               uint32_t longest) const;
  inline DAT_RETURN withdraw_if_refused(OperationQueue& queue, DAT_RETURN result) noexcept;
  inline void record_receive(DAT_CONTEXT cookie, uint32_t length) noexcept;
  inline void record_request(const Posting& posting) noexcept;
  inline void count(DAT_EP_COUNTERS counter, uint32_t length, int64_t change = 1) noexcept;
  inline void count_post(uint8_t kind, uint32_t length, int64_t change) noexcept;
  [[gnu::cold]] DAT_RETURN why_no_receive() const noexcept;
  [[gnu::cold]] DAT_RETURN accept_to_flush() noexcept;
  [[gnu::cold]] DAT_RETURN withdraw(OperationQueue& queue, DAT_RETURN refusal) noexcept;

  // completion.h, completion.cpp
  void failed(const char* cause) noexcept override;
  void data_arrived() noexcept override { connection_.data_arrived(); }
  void complete_request(Status status) noexcept;
  void request_done_slow(Status status) noexcept;
  inline void finish_receive(Operation& receive, const Arrival& arrival) noexcept;
  inline void describe_receive(const Operation& receive, uint32_t length, DAT_EVENT& event) noexcept;
  void complete_receive(Operation& receive, Arrival arrival) noexcept;
  void note_failure(const Operation& operation) noexcept;

  // What a post or a completion touches comes first, so that it takes few cache lines. The lane guards the
  // queues, the counters and `srq_share_`. The rest is written with both locks held.
  std::unique_ptr<QueuePair> queue_pair_;                              // null while there is no zone
  std::atomic<ConnectionState> state_ = ConnectionState::Unconnected;  // changed by `connection_`
  bool flushed_any_ = false;
  const uint32_t longest_send_;
  const uint32_t longest_rdma_;
  Evd* request_evd_ = nullptr;  // these two are as in `configuration_`
  Evd* receive_evd_ = nullptr;
  OperationQueue requests_;
  OperationQueue receives_;  // with an SRQ, it only counts the shared receives that are unread
  Counters counters_{};

  std::optional<SrqShare> srq_share_;
  Configuration configuration_;
  QueuePairSpec spec_;
  std::unique_ptr<Datagrams> datagrams_;  // while there is a datagram queue pair
  EndpointConnection connection_;
  Address local_address_;  // a copy, because consumers write into it
  List<Rmr, Rmr> windows_;
};

inline void Endpoint::count(DAT_EP_COUNTERS counter, uint32_t length, int64_t change) noexcept {
  counters_[counter] += change;
  counters_[counter + 1] += change * length;  // each is followed by its count of bytes
}

}  // namespace dapl
