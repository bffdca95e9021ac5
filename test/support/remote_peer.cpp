#include "test/support/remote_peer.h"

#include <cstdlib>

namespace support {
namespace {

enum class Verb : uint64_t {
  Accept,
  Receive,
  Send,
  Fill,
  Holds,
  NextReceive,
  NextRequest,
  NextConnection,
  Exit
};

struct Order {
  Verb verb;
  size_t offset = 0;
  size_t length = 0;
  uint64_t value = 0;  // A cookie or a seed.
};

void obey(const Order& order, const Side& side, const Listener& listener, const Channel& parent) {
  const DAT_LMR_TRIPLET segment = side.buffer.local(order.offset, order.length);
  bool answer = true;
  side.ep.show_order_to_sanitizer();
  switch (order.verb) {
    case Verb::Accept:
      side.ep.accept(listener.evd.expect_request());
      side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      break;
    case Verb::Receive: side.ep.receive(segment, order.value); break;
    case Verb::Send: side.ep.send(segment, order.value); break;
    case Verb::Fill: side.buffer.fill(order.value, order.offset, order.length); break;
    case Verb::Holds: answer = side.buffer.holds(order.value, order.offset, order.length); break;
    case Verb::NextReceive: parent.tell(side.receives.next()); return;
    case Verb::NextRequest: parent.tell(side.requests.next()); return;
    case Verb::NextConnection: parent.tell(side.connection.next()); return;
    case Verb::Exit: std::exit(0);
  }
  side.ep.show_order_to_sanitizer();
  parent.tell(answer);
}

CHILD_ROLE(remote_peer) {
  const Host host(argument);
  const Side side(host, {.buffer_size = RemotePeer::kBufferSize, .depth = RemotePeer::kDepth});
  const Listener listener(host.ia);
  parent.tell(listener.contact);
  parent.tell(side.buffer.remote());
  for (;;) obey(parent.hear<Order>(), side, listener, parent);
}

template <class Answer = bool>
Answer ask(const Channel& peer, const Order& order, Where where = Where()) {
  peer.tell(order, where);
  return peer.hear<Answer>(where);
}

}  // namespace

RemotePeer::RemotePeer(const std::string& adapter, std::vector<std::string> environment)
    : Child("remote_peer", adapter, std::move(environment)),
      contact_(hear<Contact>()),
      buffer_(hear<DAT_RMR_TRIPLET>()) {}

DAT_RMR_TRIPLET RemotePeer::remote(size_t offset, size_t length) const {
  const auto size = static_cast<DAT_SEG_LENGTH>(length == kRest ? kBufferSize - offset : length);
  return {buffer_.virtual_address + offset, size, buffer_.rmr_context};
}

void RemotePeer::connect_from(const Side& active, Where where) const {
  active.ep.connect(contact_, {}, DAT_TIMEOUT_INFINITE, where);
  ask(*this, {Verb::Accept}, where);
  active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void RemotePeer::receive(size_t offset, size_t length, uint64_t cookie_value) const {
  ask(*this, {Verb::Receive, offset, length, cookie_value});
}

void RemotePeer::send(size_t offset, size_t length, uint64_t cookie_value) const {
  ask(*this, {Verb::Send, offset, length, cookie_value});
}

void RemotePeer::fill(unsigned seed, size_t offset, size_t length) const {
  ask(*this, {Verb::Fill, offset, length, seed});
}

bool RemotePeer::holds(unsigned seed, size_t offset, size_t length) const {
  return ask(*this, {Verb::Holds, offset, length, seed});
}

DAT_EVENT RemotePeer::next_receive() const { return ask<DAT_EVENT>(*this, {Verb::NextReceive}); }
DAT_EVENT RemotePeer::next_request() const { return ask<DAT_EVENT>(*this, {Verb::NextRequest}); }
DAT_EVENT RemotePeer::next_connection_event() const { return ask<DAT_EVENT>(*this, {Verb::NextConnection}); }

int RemotePeer::exit_at_once() {
  tell(Order{Verb::Exit});
  return wait();
}

}  // namespace support
