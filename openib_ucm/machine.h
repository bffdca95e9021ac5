// UD CM's handshake over datagrams that may be lost, repeated, delayed and reordered. It does no I/O and
// reads no clock, so it runs unchanged in a simulation.
//
//   active:   Requesting --reply--> Confirming --confirm()--> Established --release()--> Disconnecting
//   passive:  Deciding --accept()--> Replying --ready to use--> Established --release()--> Disconnecting
//             Deciding --reject()--> Rejecting
//
// Only the side that waits repeats its message; the other answers each repeat.
#pragma once

#include <boost/intrusive/set.hpp>
#include <unordered_map>

#include "dapl/seam/counters.h"
#include "openib_ucm/recent_set.h"
#include "openib_ucm/ud_address.h"

namespace dapl::ucm {

using handshake::Message;

struct Tuning {
  Duration reply_wait;  // the first wait; each further one is twice as long
  Duration ready_wait;
  Duration disconnect_wait;
  Duration time_wait;    // how long a finished request is recognised
  uint32_t sends;        // of a request or a reply
  uint32_t disconnects;  // sends of a disconnect request
  size_t memory;         // how many finished requests are recognised
  uint32_t queue_size;   // messages that can wait to be read

  static Tuning from_settings();
};

class Exchange;

// The owner of an exchange. Only replied() may call the Machine.
class ExchangeOwner {
 public:
  enum class End { Disconnected, Withdrawn, Unanswered };

  // Get ready, then call confirm(). Only the active side hears this and rejected().
  virtual void replied(const Message& /*reply*/) noexcept {}
  virtual void established(handshake::Bytes reply_data) noexcept = 0;
  // After either of these the exchange is no longer the owner's.
  virtual void rejected(const Message& /*reject*/) noexcept {}
  virtual void ended(End end) noexcept = 0;

 protected:
  ~ExchangeOwner() = default;
};

// What the machine needs from outside: a clock, a timer, the network and the listeners.
class Environment {
 public:
  virtual TimePoint now() const noexcept = 0;
  // Fills in what says who we are, and may lose the message.
  virtual void send(const UdAddress& to, Message& message) noexcept = 0;
  // Call Machine::expire() no later than this.
  virtual void wake_at(TimePoint due) noexcept = 0;
  // Either adopts the exchange or, if nobody listens, returns false. Throws only before adopting.
  virtual bool requested(Exchange& exchange, const Message& request) = 0;

 protected:
  ~Environment() = default;
};

// One connection, from the first message to the last. Opaque outside the Machine.
class Exchange
    : public boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  const UdAddress& peer() const { return key_.peer; }
  unsigned sends() const { return sends_; }

  friend bool operator<(const Exchange& a, const Exchange& b) { return a.due_ < b.due_; }

 private:
  friend class Machine;

  enum class State : uint8_t {
    Requesting,
    Confirming,
    Deciding,
    Replying,
    Established,
    Rejecting,
    Disconnecting
  };

  struct Key {
    UdAddress peer;
    uint16_t local_port;
    uint16_t remote_port;
    bool active;

    bool operator==(const Key&) const = default;
  };

  Key key_{};
  State state_ = State::Requesting;
  uint8_t sends_ = 0;  // of the message being repeated
  ExchangeOwner* owner_ = nullptr;
  TimePoint due_;
  Message message_;  // addresses all that we send
};

// All the exchanges of one adapter.
class Machine {
 public:
  Machine(Environment& environment, const Tuning& tuning, AdapterCounters& counters, uint64_t seed);

  // `request` describes our end. Throws if memory or ports run out.
  Exchange& connect(const UdAddress& peer, uint64_t qualifier, const Message& request, ExchangeOwner& owner);
  void confirm(Exchange& exchange) noexcept;

  void adopt(Exchange& exchange, ExchangeOwner& owner) noexcept { exchange.owner_ = &owner; }
  void accept(Exchange& exchange, const Message& reply) noexcept;
  // The peer's data shows that its last message is only late.
  void assume_established(Exchange& exchange) noexcept;

  // Both take the exchange from its owner. Releasing abandons, refuses or disconnects, as fits the state.
  void reject(Exchange& exchange, handshake::Bytes data) noexcept;
  void release(Exchange& exchange) noexcept;

  void receive(const UdAddress& from, const Message& message) noexcept;
  // Does a bounded batch of what is due, and asks to be woken for the rest.
  void expire() noexcept;

  // Before closing: sends each unanswered disconnect once more, since no later repeat can.
  void repeat_disconnects() noexcept;

  const Tuning& tuning() const { return tuning_; }
  size_t exchanges() const { return exchanges_.size(); }

 private:
  using Key = Exchange::Key;
  using State = Exchange::State;

  struct KeyHash {
    uint64_t seed;
    size_t operator()(const Key& key) const;
  };

  void on_request(const UdAddress& from, const Message& request);
  void on_repeated_request(Exchange& exchange);
  void on_reply(const UdAddress& from, const Message& reply);
  void on_reject(Exchange& exchange, const Message& reject);
  void on_disconnect(Exchange& exchange);
  void on_timeout(Exchange& exchange);

  static Key key_of(const UdAddress& from, const Message& message, bool active);
  Exchange* find(const UdAddress& from, const Message& message, bool active);
  Exchange* find_either(const UdAddress& from, const Message& message);
  uint64_t fingerprint(const Key& key, uint32_t requester_id, uint32_t requester_qpn) const;
  uint32_t fresh_id();

  void establish(Exchange& exchange, handshake::Bytes data);
  void end(Exchange& exchange, ExchangeOwner::End end);
  void forget(Exchange& exchange);

  void send(Exchange& exchange, handshake::Op op);
  void answer(const UdAddress& to, const Message& message, handshake::Op op,
              bool refused_by_listener = false);
  void begin_repeating(Exchange& exchange, State state);
  void repeat(Exchange& exchange);
  void schedule(Exchange& exchange, Duration delay);

  struct Repetition;
  Repetition repetition(State state) const;

  Environment& environment_;
  Tuning tuning_;
  AdapterCounters& counters_;
  uint64_t random_;
  uint32_t last_id_;
  size_t rejecting_ = 0;
  boost::intrusive::multiset<Exchange, boost::intrusive::constant_time_size<false>> timed_;
  std::unordered_map<Key, Exchange, KeyHash> exchanges_;
  // Requests that we have finished with, and datagram requests of ours that failed.
  RecentSet finished_;
};

}  // namespace dapl::ucm
