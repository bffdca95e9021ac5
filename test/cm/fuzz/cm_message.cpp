// Feeds a sequence of messages to both decoders, and what decodes to UD CM's state machine.
// The input is records of an action byte, a size byte and that many bytes.
#include <cstdlib>

#include "test/cm/simulation.h"
#include "test/cm/wire.h"

namespace {

using namespace dapl::handshake;

// Whatever decodes must come back the same from the encoder.
template <size_t kSize>
bool decodes(ParseResult (*decode)(Bytes, Message&),
             size_t (*encode)(const Message&, std::span<std::byte, kSize>), Bytes bytes, Message& message) {
  if (decode(bytes, message) != ParseResult::Complete) return false;
  std::array<std::byte, kSize> first{};
  std::array<std::byte, kSize> second{};
  Message again;
  const size_t size = encode(message, first);
  if (decode(std::span(first).first(size), again) != ParseResult::Complete) std::abort();
  if (encode(again, second) != size || first != second) std::abort();
  return true;
}

void act(uint8_t action, simulation::Network& network, simulation::Node& node) {
  if (action % 8 == 4) network.run_for(std::chrono::milliseconds(500) * (action / 8));
  if (node.requests.empty()) return;
  simulation::Side& side = node.requests[action / 8 % node.requests.size()];
  if (action % 8 == 5) side.release();
}

// A failure, or an establishment and then at most one disconnect.
void check_events(const simulation::Side& side) {
  if (side.events == "D" || (side.events.size() > 1 && side.events != "ED")) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  simulation::Network network(1);
  simulation::Node& node = network.add_node();
  const simulation::Node& peer = network.add_node();
  uint8_t action = 0;
  uint32_t port = 0;
  network.fate = [&](const Message& message) {
    if (message.op == Op::Request) port = message.source_port;
    return simulation::Fate{};
  };
  node.on_request = [&](simulation::Side& side) {
    if (action % 8 == 1) side.accept("yes");
    if (action % 8 == 2) side.reject("no");
    if (action % 8 == 3) side.release();
  };
  simulation::Side& active = node.connect(peer, "hello");

  for (Bytes rest = std::as_bytes(std::span(data, size)); rest.size() >= 2;) {
    action = static_cast<uint8_t>(rest[0]);
    const size_t length = std::min(static_cast<size_t>(rest[1]), rest.size() - 2);
    // A copy of its own, so that reading beyond it is seen.
    const std::vector<std::byte> record(rest.begin() + 2, rest.begin() + 2 + length);
    rest = rest.subspan(2 + length);
    Message message;
    decodes(decode_stream, encode_stream, record, message);
    if (decodes(decode_datagram, encode_datagram, record, message)) {
      // Port 0 stands for that of our attempt, which is random.
      if (message.destination_port == 0) message.destination_port = port;
      node.machine.receive(peer.ud_address, message);
    }
    act(action, network, node);
  }

  check_events(active);
  active.release();
  for (simulation::Side& side : node.requests) {
    check_events(side);
    side.release();
  }
  network.run();
  if (network.exchanges() != 0) std::abort();
  return 0;
}
