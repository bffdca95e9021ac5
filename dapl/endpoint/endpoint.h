#pragma once

#include <array>
#include <memory>
#include <optional>

#include "dapl/endpoint/configuration.h"
#include "dapl/endpoint/datagrams.h"
#include "dapl/endpoint/peer.h"
#include "dapl/endpoint/work.h"
#include "dapl/memory/rmr.h"

namespace dapl {

// An endpoint (EP): a queue pair, the operations posted to it, and at most one connection.
//
// endpoint.cpp makes and changes it, connection.cpp is its state machine, post.h and post.cpp post, and
// completion.cpp takes the device's reports. Its queue pair has been halted exactly when it is DISCONNECTED.
class Endpoint final : public Object, private QueuePairEvents, private ConnectionEvents {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_EP;
  using Counters = std::array<uint64_t, DCNT_EP_ALL_COUNTERS>;

  Endpoint(Adapter& adapter, const Configuration& configuration);
  ~Endpoint() override;

  // The consumer's calls.
  static void create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                     DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, const DAT_EP_ATTR* attributes,
                     DAT_EP_HANDLE* handle);
  static void create_with_srq(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                              DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, DAT_SRQ_HANDLE srq,
                              const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle);
  void query(DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* parameters);
  void modify(DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters);
  void get_status(DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle, DAT_BOOLEAN* requests_idle);
  void query_receives(DAT_COUNT* allocated, DAT_COUNT* span);
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard);
  void reset();
  void free();

  void connect(DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT data_size,
               DAT_PVOID data, DAT_QOS qos, DAT_CONNECT_FLAGS flags);
  void connect_like(DAT_EP_HANDLE model, DAT_TIMEOUT timeout, DAT_COUNT data_size, DAT_PVOID data,
                    DAT_QOS qos);
  void connect_to_port(DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout, DAT_COUNT data_size, DAT_PVOID data);
  void disconnect(DAT_CLOSE_FLAGS flags);

  template <class Pair>
  DAT_RETURN post_receive(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                          DAT_COMPLETION_FLAGS flags) noexcept;
  template <class Pair>
  DAT_RETURN post_send(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                       DAT_COMPLETION_FLAGS flags) noexcept;
  template <class Pair>
  DAT_RETURN post_write(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                        const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  template <class Pair>
  DAT_RETURN post_read(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                       const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_send_with_invalidate(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                       DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                       DAT_RMR_CONTEXT key) noexcept;
  DAT_RETURN post_read_to_rmr(const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                              const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) noexcept;
  DAT_RETURN post_write_with_immediate(DAT_COUNT count, DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                       const DAT_RMR_TRIPLET* remote, uint32_t immediate,
                                       uint32_t flags) noexcept;
  // `swap` is given for compare-and-swap alone.
  DAT_RETURN post_atomic(uint64_t operand, std::optional<uint64_t> swap, const DAT_LMR_TRIPLET* local,
                         DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, uint32_t flags) noexcept;
  DAT_RETURN post_datagram(DAT_COUNT count, DAT_LMR_TRIPLET* segments, const DAT_IB_ADDR_HANDLE* destination,
                           DAT_DTO_COOKIE cookie, uint32_t flags) noexcept;
  DAT_RETURN post_bind(const Binding& binding, DAT_RMR_HANDLE rmr, DAT_RMR_COOKIE cookie,
                       uint32_t& key) noexcept;

  // For the other objects of the core.
  DAT_EP_STATE state() const { return state_; }
  Zone* zone() const { return configuration_.zone.get(); }
  Counters& counters() { return counters_; }
  // Throws unless this is a datagram endpoint.
  Datagrams& datagrams();
  // Throws DAT_INVALID_STATE with the subtype of the present state.
  void require_state(bool acceptable) const;
  // Moves among UNCONNECTED and the states in which a service point or a request holds the endpoint.
  void set_state(DAT_EP_STATE state) noexcept;
  // Takes the request's connection, unless it throws.
  void accept(PendingRequest& request, PrivateData data);
  void break_connection() noexcept { end(DAT_CONNECTION_EVENT_BROKEN); }
  bool completes_on(const Evd& evd) const {
    return configuration_.request_evd.get() == &evd || configuration_.receive_evd.get() == &evd;
  }
  void adopt_window(Rmr& rmr) noexcept { windows_.push_back(rmr); }
  void shared_receive_seen() noexcept;
  class Taker;  // in event/dequeue.h
  // Whether such a post would take none of its rare turns.
  inline bool usual_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                            DAT_COMPLETION_FLAGS flags) const;
  inline bool usual_send(DAT_COUNT count, const DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                         DAT_COMPLETION_FLAGS flags) const;
  LocalEnd local_end(ConnectionEvents& events) const;
  void exchange_finished(std::unique_ptr<Notice> notice, bool resolved) noexcept;

 private:
  // endpoint.cpp
  void configure(const Configuration& next);
  void replace_queue_pair(const QueuePairSpec& spec);
  void discard_windows() noexcept;
  void detach_events(bool keep_all) noexcept;
  void count_as_source(int change) noexcept;
  void collect() noexcept;
  void watch_receives(bool wanted);

  // connection.cpp
  template <class Begin>
  void begin_connection(DAT_EP_STATE pending, Begin begin);
  void start_connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data);
  void begin_drain();
  void drain_progressed() noexcept;
  void deadline_passed();
  bool end(DAT_EVENT_NUMBER event) noexcept;
  void end_now() noexcept;
  void finish_when_acknowledged() noexcept;
  void finish() noexcept;
  AddressText peer_name() const noexcept;
  void post_connection_event(DAT_EVENT_NUMBER event, bool with_data) noexcept;
  void established(PrivateData data) noexcept override;
  void ended(Ending ending, const char* cause, PrivateData data) noexcept override;
  void data_arrived() noexcept override;

  // post.h, post.cpp
  struct Posting {
    uint8_t operation;
    DAT_CONTEXT cookie;
    uint64_t length;
    uint32_t flags;
  };
  template <class Post>
  DAT_RETURN submit(const Posting& posting, Post post, DAT_RMR_HANDLE rmr = nullptr) noexcept;
  template <class Post>
  DAT_RETURN issue(WorkQueue& queue, bool flushed, Post post) noexcept;
  template <class Pair>
  DAT_RETURN post_rdma(Request::Opcode opcode, Posting posting, DAT_COUNT count,
                       const DAT_LMR_TRIPLET* segments, const DAT_RMR_TRIPLET* remote,
                       uint32_t immediate) noexcept;
  inline void count_post(uint8_t operation, uint32_t length, int64_t change) noexcept;
  [[gnu::cold]] DAT_RETURN why_no_request(uint8_t operation) const noexcept;
  [[gnu::cold]] DAT_RETURN why_no_receive() const noexcept;
  [[gnu::cold]] bool reclaim_request() noexcept;
  [[gnu::cold]] DAT_RETURN withdraw(WorkQueue& queue, DAT_RETURN refusal) noexcept;

  // completion.cpp
  void request_done(Status status) noexcept override;
  void receive_done(const Arrival& arrival) noexcept override;
  void shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept override;
  void failed(const char* cause) noexcept override;
  // The counter after `counter` counts its bytes.
  void count_arrival(DAT_EP_COUNTERS counter, uint32_t length) noexcept {
    ++counters_[counter];
    counters_[counter + 1] += length;
  }
  inline void deliver_request(Work& work) noexcept;
  void deliver_unusual_request(Work& work) noexcept;
  inline void deliver_receive(Work& work, const Arrival& arrival) noexcept;
  void deliver_unusual_receive(Work& work, const Arrival& arrival) noexcept;
  void note_unusual_receive(Work& work, const Arrival& arrival) noexcept;
  void note_failure(const Work& work) noexcept;
  void check_watermarks() noexcept;
  void flush() noexcept;

  // What posting and completing touch.
  bool streaming_ = false;  // connected, and not a datagram endpoint
  DAT_EP_STATE state_ = DAT_EP_STATE_UNCONNECTED;
  WorkQueue requests_{handle()};
  WorkQueue receives_{handle()};
  Configuration configuration_;
  QueuePairSpec spec_;
  uint64_t longest_send_;
  uint64_t longest_rdma_;
  std::unique_ptr<QueuePair> queue_pair_;  // null while there is no zone
  Counters counters_{};

  // With a shared receive queue.
  DAT_COUNT held_receives_ = 0;  // taken from it, and not yet seen by the consumer
  DAT_COUNT soft_watermark_ = DAT_WATERMARK_INFINITE;
  DAT_COUNT hard_watermark_ = DAT_WATERMARK_INFINITE;
  bool watching_receives_ = false;

  // The connection.
  std::unique_ptr<Connection> connection_;
  std::optional<DAT_EVENT_NUMBER> ending_;  // decided; finish_ carries it out
  // Made when it begins, so that running out of memory cannot lose the outcome or the closing event.
  std::array<std::unique_ptr<Notice>, 2> spare_notices_;
  Address local_address_;
  Address remote_address_;
  DAT_PORT_QUAL local_port_ = 0;
  DAT_PORT_QUAL remote_port_ = 0;
  bool active_ = false;
  StoredData peer_data_;
  int acknowledgement_checks_ = 0;  // still to make, after the peer has disconnected
  Timer deadline_;                  // of a connect, of a graceful disconnect, or of the next of those checks
  Deferred finish_;
  Deferred confirm_;  // tells the connection manager that data has established the connection

  std::unique_ptr<Datagrams> datagrams_;
  List<Rmr, Rmr> windows_;
};

}  // namespace dapl
