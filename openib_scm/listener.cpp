#include "openib_scm/listener.h"

#include <algorithm>

#include "dapl/base/log.h"

namespace dapl::scm {
namespace {

// With no room left, silent peers must not keep others out for long. A real one that is dropped connects
// again.
constexpr std::chrono::milliseconds kPatienceWhenFull{2000};

}  // namespace

SocketListener::SocketListener(const ManagerState& manager, Descriptor socket, const Address& address,
                               ListenerEvents& events)
    : manager_(manager),
      address_(address),
      events_(events),
      eviction_(manager.loop, [this] { evict(); }),
      acceptor_(manager.loop, std::move(socket),
                [this](Descriptor accepted) { admit(std::move(accepted)); }) {}

SocketListener::~SocketListener() { waiting_.clear_and_dispose(std::default_delete<PassiveConnection>()); }

void SocketListener::admit(Descriptor socket) {
  RequestEvents& listener = *this;
  PassiveConnection& connection =
      *std::make_unique<PassiveConnection>(manager_, std::move(socket), address_.v4, listener).release();
  waiting_.push_back(connection);
  ++waiting_count_;
  connection.read_request();
  adjust();
}

std::unique_ptr<PassiveConnection> SocketListener::remove(PassiveConnection& connection) noexcept {
  connection.unlink();
  if (waiting_count_-- == kMostWaiting) acceptor_.resume();
  adjust();
  return std::unique_ptr<PassiveConnection>(&connection);
}

Clock::time_point SocketListener::eviction_time() const {
  const bool full = waiting_count_ == kMostWaiting;
  return waiting_.front().since() +
         (full ? std::min(kPatienceWhenFull, manager_.handshake_time) : manager_.handshake_time);
}

void SocketListener::adjust() noexcept {
  if (waiting_count_ == kMostWaiting) acceptor_.pause();
  if (waiting_.empty()) {
    eviction_.stop();
  } else {
    eviction_.start_at(eviction_time());
  }
}

void SocketListener::evict() noexcept {
  const std::unique_ptr<PassiveConnection> oldest = remove(waiting_.front());
  log(Log::Connection, "dropping %s, which sent no request in time", oldest->peer().text().data());
}

void SocketListener::arrived(PassiveConnection& connection, const handshake::Message& request) noexcept {
  const Address peer = connection.peer().with_port(0);
  events_.requested({remove(connection), peer, request.data.view(), request.datagram()});
}

void SocketListener::turned_away(PassiveConnection& connection, handshake::Verdict verdict,
                                 const handshake::Message& message) noexcept {
  const std::unique_ptr<PassiveConnection> dropped = remove(connection);
  // A requester that gives up, or a port scan, is nothing to warn of.
  if (verdict == handshake::Verdict::Incomplete) return;
  handshake::log_bad_message(verdict, message, dropped->peer().text().data(), warned_);
}

}  // namespace dapl::scm
