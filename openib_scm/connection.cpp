#include "openib_scm/connection.h"

#include <cerrno>

namespace dapl::scm {

void Site::keep_alive(const Descriptor& socket) const {
  if (silence_limit.count() != 0) fail_when_silent(socket, silence_limit);
}

Connection::Connection(const Site& site)
    : Handshake(site.loop, site.fabric),
      site_(site),
      link_(site.loop, [this] { established_ ? on_established_socket() : on_socket(); }),
      timer_(site.loop, [this] { on_timer(); }) {}

Connection::~Connection() {
  if (established_ && link_.socket() && link_.send(kDisconnectWord) == 0)
    ++site_.counters[DCNT_IA_CM_DREQ_TX];
}

void Connection::establish(PrivateData data) noexcept {
  established_ = true;
  timer_.stop();
  if (local_->datagram) close();
  local_->events.established(data);
}

void Connection::fail(Ending ending, const char* cause) noexcept {
  close();
  report_end(ending, cause);
}

void Connection::close() noexcept {
  timer_.stop();
  link_.close();
}

// As in OFA dapl, any input ends the connection, and a peer that has died counts as having disconnected.
void Connection::on_established_socket() noexcept {
  uint32_t word = 0;
  const Link::Input input = link_.receive(word);
  if (input == Link::Input::Waiting && !link_.interrupted()) return;
  if (input == Link::Input::Complete) ++site_.counters[DCNT_IA_CM_DREQ_RX];
  if (input == Link::Input::Closed && link_.error() != 0 && link_.error() != ECONNRESET) {
    const Error cause(DAT_SUCCESS,
                      "its host no longer answers over TCP (%s); check that host and the network",
                      error_text(link_.error()));
    return fail(Ending::Broken, cause.what());
  }
  fail(Ending::Disconnected, "the peer disconnected");
}

}  // namespace dapl::scm
