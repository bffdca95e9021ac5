// One end of a connection, with a model of what its events must be:
//  - every operation completes once and in order, and none succeeds after one has failed;
//  - what is received or read has the length and the bytes that the other end gave it;
//  - an attempt has one outcome, a connection one closing event, and then nothing is outstanding.
// A departure from the model fails the test. Any thread may call anything, and nothing throws.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "test/support/pair.h"

namespace reliability {

enum class Operation { Send, Write, Read };
enum class Stream { Receives, Requests, Connection };
inline constexpr std::array kOperations{Operation::Send, Operation::Write, Operation::Read};
inline constexpr std::array kStreams{Stream::Receives, Stream::Requests, Stream::Connection};

class CheckedEnd {
 public:
  enum class Phase { Unused, Pending, Established, Over };

  // Both ends of a connection take the same seed.
  CheckedEnd(const support::Host& host, unsigned seed, DAT_CNO_HANDLE cno = nullptr);

  support::Side& side() { return side_; }
  const support::Evd& evd(Stream stream) const;
  // What the other end writes to and reads from. Call aim_at before any request.
  DAT_RMR_TRIPLET target() const { return side_.buffer.remote(); }
  void aim_at(const DAT_RMR_TRIPLET& peer) { peer_ = peer; }

  // At most one of these, once.
  DAT_RETURN connect(const support::Contact& contact, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE);
  DAT_RETURN accept(DAT_CR_HANDLE request);

  // These do nothing, successfully, when the queue is full.
  DAT_RETURN post_receive();
  DAT_RETURN post_request(Operation operation);
  // Checks the next event. Polls if `timeout` is 0. DAT_QUEUE_EMPTY if none came, or another thread is at it.
  DAT_RETURN take(Stream stream, DAT_TIMEOUT timeout = 0);

  // For one thread, where every call must succeed: takes all events, and refills the receive queue.
  void serve();
  // As serve(), and then posts one of each request if it is connected.
  void stream();

  Phase phase() const { return phase_; }
  bool was_established() const { return was_established_; }
  bool has_failure() const { return receives_.failed || requests_.failed; }
  bool requests_idle() const { return requests_.idle(); }
  uint64_t requests_done() const { return requests_.succeeded; }
  uint64_t messages_sent() const { return messages_sent_; }
  uint64_t messages_received() const { return receives_.succeeded; }
  std::string text() const;

  // Once the end is Over, and no other thread uses it.
  void expect_all_completed();
  // Once nothing remote can touch the memory: each byte that the peer may write is untouched or right.
  void expect_written_bytes_right() const;

 private:
  static constexpr size_t kDepth = 4;

  struct Queue {
    bool idle() const { return completed == posted; }
    bool full() const { return posted - completed == kDepth; }

    std::mutex posting;  // Gives the posts an order.
    std::atomic<uint64_t> posted = 0;
    // Written under the stream's lock in `taking_`.
    std::atomic<uint64_t> completed = 0;
    std::atomic<uint64_t> succeeded = 0;
    std::atomic<bool> failed = false;
  };

  size_t length_of(uint64_t number) const;
  size_t request_slot(uint64_t number) const { return (2 + number % kDepth) * largest_; }
  size_t receive_slot(uint64_t number) const { return request_slot(number) + kDepth * largest_; }
  DAT_RETURN start_request(Operation operation, uint64_t number);
  DAT_RETURN begun(DAT_RETURN result);

  bool check_order(Queue& queue, const DAT_EVENT& event) const;
  void check_receive(const DAT_EVENT& event);
  void check_request(const DAT_EVENT& event);
  void check_connection_event(const DAT_EVENT& event);

  const unsigned seed_;
  const size_t largest_;
  // The buffer is slots of the largest size: constant bytes, where the peer writes its copy of those, and
  // one for each request and each receive.
  support::Side side_;
  DAT_RMR_TRIPLET peer_{};

  std::array<std::mutex, kStreams.size()> taking_;
  Queue receives_;
  Queue requests_;
  std::array<Operation, kDepth> operations_{};  // Of the outstanding requests; published by `posted`.
  uint64_t messages_posted_ = 0;                // Guarded by requests_.posting.
  std::atomic<uint64_t> messages_sent_ = 0;
  std::atomic<Phase> phase_ = Phase::Unused;
  std::atomic<bool> was_established_ = false;
};

// Two ends that are aimed at each other.
struct CheckedPair {
  CheckedPair(const support::Host& active_host, const support::Host& passive_host, unsigned seed,
              DAT_CNO_HANDLE cno = nullptr);

  // These are for one thread, and throw if they do not succeed.
  void connect(const support::Listener& listener);
  // Returns once each end has completed a request of each kind, and has none outstanding.
  void exchange();
  void await_end();

  CheckedEnd active;
  CheckedEnd passive;
};

}  // namespace reliability
