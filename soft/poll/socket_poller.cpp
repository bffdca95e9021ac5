#include "soft/poll/socket_poller.h"

#include <algorithm>

#include "dapl/base/log.h"

namespace dapl::soft {
namespace {

// In a stream, acknowledgements wait for this many empty polls in the hope of a frame to ride on, unless so
// many are owed that the peer's queue may run dry.
constexpr uint32_t kLongestAckDelay = 32;
constexpr uint32_t kMostAcksOwed = 32;
// A stream needs kStreamLength of traffic in three periods to begin, and this much in each to go on.
constexpr uint32_t kLeastTraffic = 16;
constexpr uint32_t kBytesCountedAsFrame = 32U << 10;
// A poller asks this often, and for this long after input, whether the peer needs its processor.
constexpr uint32_t kPollsPerProcessorCheck = 8;
constexpr uint32_t kLastProcessorCheck = 256;

}  // namespace

// A change to the set can stop its watch, even one that fails.
void SocketPoller::add(PolledSocket& socket) try {
  sockets_.add(socket, socket.channel_.socket());
  socket.channel_.start();
  end_stream();
} catch (const std::exception&) {
  end_stream();
  throw;
}

void SocketPoller::absorb(SocketPoller& other) try {
  if (other.empty()) return;
  sockets_.absorb(other.sockets_);
  work_.splice(work_.end(), other.work_);
  end_stream();
} catch (const std::exception&) {
  end_stream();
  throw;
}

void SocketPoller::remove(PolledSocket& socket) noexcept {
  socket.ListHook<PolledSocket>::unlink();
  sockets_.remove(socket);
  if (last_with_input_ == &socket) last_with_input_ = nullptr;
}

[[gnu::noinline]] bool SocketPoller::poll() noexcept {
  polled_ = true;
  const Moved moved = pass();
  if (!moved.input && ++idle_polls_ % kPollsPerProcessorCheck == 0 && idle_polls_ < kLastProcessorCheck &&
      last_with_input_ != nullptr && last_with_input_->channel_.peer_shares_processor())
    services_.yield();
  if (!streaming_ && traffic_ >= kStreamLength) begin_stream_if_busy();
  return moved.input || moved.output;
}

[[gnu::noinline]] void SocketPoller::send(PolledSocket& socket) noexcept {
  const uint32_t before = socket.transport_.bytes_handled();
  if (socket.transport_.output_due() && socket.transport_.transmit(streaming_))
    count_traffic(socket.transport_.bytes_handled() - before);
  follow_up(socket);
  if (!streaming_ && !work_.empty()) services_.defer();
}

void SocketPoller::arm() noexcept {
  armed_ = true;
  traffic_ = 0;
  if (!streaming_) return;
  end_stream();
  serve();
}

void SocketPoller::serve() noexcept { pass(); }

void SocketPoller::count_traffic(uint32_t bytes) noexcept {
  traffic_ = std::min(traffic_ + 1 + bytes / kBytesCountedAsFrame, kStreamLength);
}

void SocketPoller::begin_stream_if_busy() noexcept {
  const Clock::time_point now = services_.now();
  traffic_ = 0;
  if (now - std::exchange(counted_since_, now) > 3 * kPeriod || armed_ || !back_off_.allows_stream(now))
    return;
  log(Log::Poller, "the event thread leaves the sockets to a consumer that polls");
  streaming_ = true;
  sockets_.stop_watching();
  services_.set_watchdog(true);
}

void SocketPoller::watchdog() noexcept {
  const Clock::time_point now = services_.now();
  const bool was_streaming = streaming_;
  if (was_streaming) {
    // After a period that ran late, the next comes too soon to judge anyone by.
    if (now - counted_since_ < kPeriod / 2) return;
    counted_since_ = now;
    const bool busy = std::exchange(traffic_, 0) >= kLeastTraffic;
    if (std::exchange(polled_, false) && busy) return;
    log(Log::Poller, "the event thread takes the sockets back");
  }
  end_stream();
  if (pass().transfer && was_streaming) back_off_.note_rescue(now);
}

// If the kernel will not watch the sockets, the watchdog goes on and serves them.
void SocketPoller::end_stream() noexcept {
  streaming_ = false;
  services_.set_watchdog(!sockets_.watch());
  if (!work_.empty()) services_.defer();
}

void SocketPoller::enqueue(PolledSocket& socket) noexcept {
  if (!socket.ListHook<PolledSocket>::is_linked()) work_.push_back(socket);
}

// Visits sockets until it has moved one batch of bytes. Those that it does not reach go first next time.
SocketPoller::Moved SocketPoller::pass() noexcept {
  Moved moved;
  if (empty()) return moved;
  sockets_.find_ready([this](SocketSet::Entry& entry) {
    auto& socket = static_cast<PolledSocket&>(entry);
    socket.channel_.expect_input();
    enqueue(socket);
  });
  List<PolledSocket, PolledSocket> due;
  due.swap(work_);
  uint32_t bytes = 0;
  for (size_t visits = 0; !due.empty() && visits < SocketSet::kMostReady && bytes < Transport::kBatchBytes;
       ++visits) {
    PolledSocket& socket = due.front();
    due.pop_front();
    const uint32_t before = socket.transport_.bytes_handled();
    visit(socket, moved);
    bytes += socket.transport_.bytes_handled() - before;
  }
  work_.splice(work_.begin(), due);
  if (moved.input || moved.output) count_traffic(bytes);
  if (!streaming_ && !work_.empty()) services_.defer();
  return moved;
}

void SocketPoller::visit(PolledSocket& socket, Moved& moved) noexcept {
  Transport& transport = socket.transport_;
  const Responder& responder = transport.responder();
  const uint32_t executed = responder.executed();
  const uint32_t delivered = responder.delivered();
  const uint32_t bytes = transport.bytes_handled();
  if (transport.receive()) {
    moved.input = true;
    moved.transfer |=
        responder.executed() != executed || transport.bytes_handled() != bytes || transport.output_due();
    last_with_input_ = &socket;
    socket.ack_delay_ = idle_polls_ = 0;
  }
  if (!transport.failed() && transport.owes_ack()) {
    // The acknowledgement of a message must survive our death from the moment that the consumer can see it.
    const bool safe = responder.delivered() == delivered || transport.peer_has_paused();
    const bool may_wait = streaming_ && safe && !transport.output_due() &&
                          ++socket.ack_delay_ <= kLongestAckDelay && transport.acks_owed() < kMostAcksOwed;
    if (!may_wait) {
      transport.acknowledge();
    } else if (responder.executed() != executed) {
      socket.channel_.write_ack_lazily(responder.executed());
      if (socket.channel_.blocked()) transport.acknowledge();
    }
  }
  if (!transport.failed() && transport.output_due()) moved.output |= transport.transmit(streaming_);
  follow_up(socket);
}

// Ends every post and visit.
void SocketPoller::follow_up(PolledSocket& socket) noexcept {
  Transport& transport = socket.transport_;
  if (transport.failed() || socket.channel_.end()) return transport.owner().transport_stopped();
  sockets_.want_room(socket, transport.output_due());
  // The socket's readiness announces none of these.
  if (socket.channel_.has_input() || transport.input_waits() ||
      (transport.owes_ack() && !transport.output_due()))
    enqueue(socket);
}

}  // namespace dapl::soft
