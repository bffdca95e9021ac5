#include "openib_scm/service_point.h"

#include <algorithm>

#include "dapl/base/log.h"

namespace dapl::scm {
namespace {

// With no room left, silent peers must not keep others out for long. A real one that is dropped dials again.
constexpr std::chrono::milliseconds kPatienceWhenFull{2000};

}  // namespace

ServicePoint::ServicePoint(const Site& site, Descriptor socket, const Address& address,
                           ListenerEvents& events)
    : site_(site),
      address_(address),
      events_(events),
      eviction_(site.loop, [this] { evict(); }),
      acceptor_(site.loop, std::move(socket), [this](Descriptor accepted) { admit(std::move(accepted)); }) {}

ServicePoint::~ServicePoint() { waiting_.clear_and_dispose(std::default_delete<Incoming>()); }

void ServicePoint::admit(Descriptor socket) {
  Reception& reception = *this;
  Incoming& incoming =
      *std::make_unique<Incoming>(site_, std::move(socket), address_.v4, reception).release();
  waiting_.push_back(incoming);
  ++waiting_count_;
  incoming.read_request();
  adjust();
}

std::unique_ptr<Incoming> ServicePoint::remove(Incoming& incoming) noexcept {
  incoming.unlink();
  if (waiting_count_-- == kMostWaiting) acceptor_.resume();
  adjust();
  return std::unique_ptr<Incoming>(&incoming);
}

Clock::time_point ServicePoint::eviction_time() const {
  const bool full = waiting_count_ == kMostWaiting;
  return waiting_.front().since() +
         (full ? std::min(kPatienceWhenFull, site_.handshake_time) : site_.handshake_time);
}

void ServicePoint::adjust() noexcept {
  if (waiting_count_ == kMostWaiting) acceptor_.pause();
  if (waiting_.empty()) {
    eviction_.stop();
  } else {
    eviction_.start_at(eviction_time());
  }
}

void ServicePoint::evict() noexcept {
  const std::unique_ptr<Incoming> oldest = remove(waiting_.front());
  log(Log::Connection, "dropping %s, which sent no request in time", oldest->peer().text().data());
}

void ServicePoint::arrived(Incoming& incoming, const handshake::Message& request) noexcept {
  const Address peer = incoming.peer().with_port(0);
  events_.requested({remove(incoming), peer, request.data.view(), request.datagram()});
}

void ServicePoint::turned_away(Incoming& incoming, handshake::Verdict verdict,
                               const handshake::Message& message) noexcept {
  const std::unique_ptr<Incoming> dropped = remove(incoming);
  // A requester that gives up, or a port scan, is nothing to warn of.
  if (verdict == handshake::Verdict::Incomplete) return;
  handshake::log_bad_message(verdict, message, dropped->peer().text().data(), warned_);
}

}  // namespace dapl::scm
