#include "test/soft/test_peer.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dapl/net/socket.h"
#include "soft/cm/local_socket.h"
#include "test/support/process.h"

namespace soft_test {

using namespace dapl::soft;
using dapl::Descriptor;
using support::check_system_call;

void await_input(const Descriptor& socket) {
  pollfd wanted{.fd = socket.get(), .events = POLLIN};
  if (poll(&wanted, 1, static_cast<int>(support::event_timeout() / 1000)) != 1)
    support::fail("the socket stays silent");
}

Descriptor listen_on(const char* interface, support::Contact& contact) {
  dapl::Address address = dapl::local_address(interface);
  Descriptor listener = dapl::listen_tcp(address);
  contact.address = support::Address::copy_of(&address.any);
  socklen_t size = sizeof address;
  check_system_call(getsockname(listener.get(), &address.any, &size) == 0, "getsockname");
  contact.qualifier = address.port();
  return listener;
}

TestPeer::TestPeer(Medium medium, const support::Contact& contact) {
  const dapl::Address address =
      dapl::Address::from(*contact.address.get()).with_port(dapl::port_for_qualifier(contact.qualifier));
  if (medium == Medium::Rings) {
    socket_ = connect_locally(geteuid(), address).socket;
  } else {
    socket_ = Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    dapl::set_socket_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
    check_system_call(connect(socket_.get(), &address.any, address.length()) == 0, "connect");
  }
}

TestPeer::TestPeer(Medium medium, const support::Side& side, const support::Listener& listener)
    : TestPeer(medium, listener.contact) {
  CmMessage request = CmMessage::of(CmMessage::Kind::Request);
  request.address = dapl::local_address("lo");
  send_cm(request);
  side.ep.accept(listener.evd.expect_request());
  CmMessageReader reader;
  if (receive_message(reader) != CmMessageReader::Result::Complete) support::fail("no accept");
  if (medium == Medium::Rings) {
    const std::vector<Descriptor> files = reader.take_files();
    const Descriptor table = sealed_memory(sizeof(PollerTable::Pollers), false);
    struct stat status {};
    check_system_call(fstat(files.at(1).get(), &status) == 0, "fstat");
    reserved_bytes_ = status.st_blocks * S_BLKSIZE;
    memory_.emplace(Mapping::shared(files.at(1), sizeof(SharedConnection)));
    reader_.emplace(shared().rings[1]);
    send_cm({.kind = CmMessage::Kind::Ready, .rings = 1}, {table.get()});
  } else {
    send_cm(CmMessage::of(CmMessage::Kind::Ready));
  }
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  // The channel goes to the queue pair a moment after the event, under the control lock that this call takes.
  side.ep.state();
}

void TestPeer::send_cm(const CmMessage& message, std::initializer_list<int> files) const {
  check_system_call(send_message(socket_, message, files) == 0, "sending a message");
}

CmMessageReader::Result TestPeer::receive_message(CmMessageReader& reader) const {
  for (;;) {
    await_input(socket_);
    if (const auto result = reader.read(socket_); result != CmMessageReader::Result::Incomplete)
      return result;
  }
}

void TestPeer::send(Frame frame, std::string_view payload) {
  frame.acknowledged += kFirstCount;
  sanitizer_order::release();
  std::string bytes = "!";  // a wake-up
  if (memory_) {
    Ring& ring = shared().rings[0];
    Ring::Slot& slot = ring.slots[written_.slots % Ring::kSlots];
    copy_bytes(&ring.data[written_.pass(payload.size())], payload.data(), payload.size());
    const Ring::Sizes sizes{frame.size, frame.length, frame.value};
    std::memcpy(slot.payload.data(), &sizes, sizeof sizes);
    slot.type = frame.type;
    slot.flags = frame.flags;
    slot.size = Ring::Slot::kInByteRing;
    slot.acknowledged = frame.acknowledged;
    slot.key = frame.key;
    slot.address = frame.address;
    slot.mark = ++written_.slots;
  } else {
    bytes.assign(reinterpret_cast<const char*>(&frame), sizeof frame).append(payload);
  }
  ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool TestPeer::has_input() const {
  pollfd wanted{.fd = socket_.get(), .events = POLLIN};
  return poll(&wanted, 1, 0) == 1;
}

int TestPeer::unsent_bytes_of_other_side() const {
  dapl::Address own;
  socklen_t size = sizeof own;
  check_system_call(getsockname(socket_.get(), &own.any, &size) == 0, "getsockname");
  for (const int descriptor : support::open_descriptors()) {
    dapl::Address remote;
    size = sizeof remote;
    if (getpeername(descriptor, &remote.any, &size) != 0 || remote.family() != AF_INET) continue;
    if (remote.port() != own.port()) continue;
    int bytes = 0;
    check_system_call(ioctl(descriptor, SIOCOUTQNSD, &bytes) == 0, "ioctl");
    return bytes;
  }
  support::fail("the other side has no socket");
}

bool TestPeer::receive_bytes(void* to, size_t size) const {
  await_input(socket_);
  const ssize_t count = recv(socket_.get(), to, size, MSG_WAITALL);
  sanitizer_order::acquire();
  return count == static_cast<ssize_t>(size);
}

std::optional<Frame> TestPeer::next_on_socket() {
  Frame frame{};
  if (!receive_bytes(&frame, sizeof frame)) return {};
  frame.acknowledged -= kFirstCount;
  payload_.resize(frame.size);
  if (frame.size != 0 && !receive_bytes(payload_.data(), payload_.size())) return {};
  return frame;
}

Frame TestPeer::next_frame() {
  if (!reader_) return next_on_socket().value();
  Frame frame{};
  if (!support::eventually([&] { return reader_->ready(); })) support::fail("no frame comes");
  reader_->take(frame);
  frame.acknowledged -= kFirstCount;
  return frame;
}

Frame TestPeer::next_request() {
  Frame frame = next_frame();
  while (!is_request(frame.type)) frame = next_frame();
  return frame;
}

DAT_DTO_COMPLETION_STATUS TestPeer::error_status() {
  uint32_t status = DAT_DTO_SUCCESS;
  while (const std::optional<Frame> frame = next_on_socket()) {
    if (frame->type == FrameType::Fault) status = frame->value;
  }
  return static_cast<DAT_DTO_COMPLETION_STATUS>(memory_ ? shared().rings[0].index.error_status.load()
                                                        : status);
}

}  // namespace soft_test
