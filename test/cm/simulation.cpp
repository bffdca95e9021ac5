#include "test/cm/simulation.h"

#include <utility>

#include "test/cm/wire.h"

namespace simulation {
namespace {

using namespace dapl;

ucm::Tuning default_tuning(size_t memory) {
  ucm::Tuning tuning = ucm::Tuning::from_settings();
  tuning.memory = memory;
  return tuning;
}

}  // namespace

Node& Network::add_node(size_t memory) { return nodes_.emplace_back(*this, nodes_.size() + 1, memory); }

void Network::after(Duration delay, std::function<void()> action) {
  agenda_.emplace(now_ + std::max(delay, Duration::zero()), std::move(action));
}

void Network::run_until(TimePoint end) {
  while (!agenda_.empty() && agenda_.begin()->first <= end) {
    const auto item = agenda_.extract(agenda_.begin());
    now_ = item.key();
    item.mapped()();
  }
}

void Network::run() { run_until(TimePoint::max()); }

void Network::run_for(Duration time) {
  const TimePoint end = now_ + time;
  run_until(end);
  now_ = end;
}

void Network::carry(const ucm::UdAddress& from, const ucm::UdAddress& to, const Message& message) {
  std::array<std::byte, handshake::kMaxDatagramSize> buffer;
  const std::string bytes = wire::text(std::span(buffer).first(encode_datagram(message, buffer)));
  Message arrived;
  if (decode_datagram(wire::view(bytes), arrived) != handshake::ParseResult::Complete) return;
  for (const Duration delay : fate(arrived)) {
    after(delay, [this, from, to, arrived] {
      if (to.lid <= nodes_.size()) nodes_[to.lid - 1].machine.receive(from, arrived);
    });
  }
}

size_t Network::exchanges() const {
  size_t count = 0;
  for (const Node& node : nodes_) count += node.machine.exchanges();
  return count;
}

Message Side::introduction(const std::string& private_data) const {
  Message message{
      .sender = {.qpn = 100,
                 .service = datagram_ ? handshake::Service::Datagram : handshake::Service::Connected}};
  message.data.assign(wire::view(private_data));
  return message;
}

void Side::accept(const std::string& reply_data) {
  if (exchange_ != nullptr) node_.machine.accept(*exchange_, introduction(reply_data));
}

void Side::reject(const std::string& reject_data) {
  if (exchange_ != nullptr) node_.machine.reject(*std::exchange(exchange_, nullptr), wire::view(reject_data));
}

void Side::release() {
  if (exchange_ != nullptr) node_.machine.release(*std::exchange(exchange_, nullptr));
}

// Getting ready takes a while, as it does when the next hop has to be found.
void Side::replied(const Message& /*reply*/) noexcept {
  node_.network_.after(std::chrono::microseconds(50), [this] {
    if (exchange_ != nullptr) node_.machine.confirm(*exchange_);
  });
}

void Side::established(handshake::Bytes reply_data) noexcept {
  events += 'E';
  data += wire::text(reply_data);
  if (datagram_) node_.network_.after({}, [this] { release(); });
  if (on_established) node_.network_.after({}, on_established);
}

void Side::rejected(const Message& reject) noexcept {
  exchange_ = nullptr;
  events += reject.op == Op::ConsumerReject ? 'C' : 'P';
  data += wire::text(reject.data.view());
}

void Side::ended(End end) noexcept {
  exchange_ = nullptr;
  events += end == End::Disconnected ? 'D' : end == End::Withdrawn ? 'W' : 'U';
}

Node::Node(Network& network, uint16_t lid, size_t memory)
    : ud_address{.lid = lid, .qpn = 17},
      machine(*this, default_tuning(memory), counters, network.random(UINT64_MAX)),
      network_(network) {}

Side& Node::connect(const Node& peer, const std::string& data, bool datagram, uint64_t service) {
  Side& side = attempts_.emplace_back(*this, datagram);
  side.exchange_ = &machine.connect(peer.ud_address, service, side.introduction(data), side);
  return side;
}

void Node::send(const ucm::UdAddress& to, Message& message) noexcept {
  network_.carry(ud_address, to, message);
}

void Node::wake_at(TimePoint due) noexcept {
  if (due >= alarm_) return;
  alarm_ = due;
  network_.after(due - now(), [this, due] {
    if (alarm_ != due) return;
    alarm_ = TimePoint::max();
    machine.expire();
  });
}

bool Node::requested(ucm::Exchange& exchange, const Message& request) {
  if (!on_request || static_cast<uint16_t>(request.destination_port) != kService) return false;
  Side& side = requests.emplace_back(*this, request.datagram());
  side.exchange_ = &exchange;
  side.data = wire::text(request.data.view());
  machine.adopt(exchange, side);
  on_request(side);
  return true;
}

}  // namespace simulation
