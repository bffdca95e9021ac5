// UD CM's state machine on a simulated network, in simulated time. A seed decides everything.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "openib_ucm/machine.h"

namespace simulation {

using dapl::handshake::Message;
using dapl::handshake::Op;
using dapl::ucm::Duration;
using dapl::ucm::TimePoint;

inline constexpr uint16_t kService = 4242;

// When each copy of a message arrives; none if it is lost.
using Fate = std::vector<Duration>;

class Node;

class Network {
 public:
  explicit Network(uint64_t seed) : random_(dapl::ucm::mix(seed)) {}

  // `memory` is Tuning::memory.
  Node& add_node(size_t memory = 16);

  TimePoint now() const { return now_; }
  void after(Duration delay, std::function<void()> action);
  // Until nothing is left to happen.
  void run();
  void run_for(Duration time);

  uint64_t random(uint64_t bound) { return dapl::ucm::mix(++random_) % bound; }
  Duration random(Duration bound) { return Duration(random(static_cast<uint64_t>(bound.count()))); }

  // Through the codec.
  void carry(const dapl::ucm::UdAddress& from, const dapl::ucm::UdAddress& to, const Message& message);
  size_t exchanges() const;

  std::function<Fate(const Message&)> fate = [](const Message&) {
    return Fate{std::chrono::microseconds(10)};
  };

 private:
  void run_until(TimePoint end);

  uint64_t random_;
  TimePoint now_;
  std::multimap<TimePoint, std::function<void()>> agenda_;
  std::deque<Node> nodes_;
};

// One end of a connection, as the core would drive it.
class Side final : public dapl::ucm::ExchangeOwner {
 public:
  Side(Node& node, bool datagram) : node_(node), datagram_(datagram) {}

  void accept(const std::string& reply_data);
  void reject(const std::string& reject_data);
  void release();

  // One letter for each event: Established, Disconnected, Withdrawn, Unanswered, Consumer or Provider reject.
  std::string events;
  std::string data;  // from the peer
  std::function<void()> on_established;

 private:
  friend class Node;

  void replied(const Message& reply) noexcept override;
  void established(dapl::handshake::Bytes reply_data) noexcept override;
  void rejected(const Message& reject) noexcept override;
  void ended(End end) noexcept override;
  Message introduction(const std::string& private_data) const;

  Node& node_;
  bool datagram_;
  dapl::ucm::Exchange* exchange_ = nullptr;
};

class Node final : private dapl::ucm::Environment {
 public:
  Node(Network& network, uint16_t lid, size_t memory);

  Side& connect(const Node& peer, const std::string& data, bool datagram = false,
                uint64_t service = kService);

  const dapl::ucm::UdAddress ud_address;
  dapl::AdapterCounters counters{};
  dapl::ucm::Machine machine;
  std::function<void(Side&)> on_request;  // listens on kService if set
  std::deque<Side> requests;

 private:
  friend class Side;

  TimePoint now() const noexcept override { return network_.now(); }
  void send(const dapl::ucm::UdAddress& to, Message& message) noexcept override;
  void wake_at(TimePoint due) noexcept override;
  bool requested(dapl::ucm::Exchange& exchange, const Message& request) override;

  Network& network_;
  std::deque<Side> attempts_;
  TimePoint alarm_ = TimePoint::max();
};

}  // namespace simulation
