#include "openib_ucm/connection.h"

#include "dapl/base/log.h"

namespace dapl::ucm {

void UdConnection::fail(Ending ending, const char* cause) noexcept {
  release();
  report_end(ending, cause);
}

handshake::Terms UdConnection::along_handshake_path(handshake::Terms terms) const {
  const UdAddress& peer = exchange_->peer();
  if (const auto path = manager_.transport.path_to(peer); path && peer.on_roce()) {
    terms.path = *path;
    terms.gids_paired = true;
    terms.alternative_taken = false;
  }
  return terms;
}

std::string UdConnection::attempt() const {
  return ", attempt " + std::to_string(exchange_ != nullptr ? exchange_->sends() : 0);
}

void UdConnection::established(handshake::Bytes reply_data) noexcept {
  if (log_enabled(Log::State))
    log(Log::State, "UD CM connection with %s: established", describe(exchange_->peer()).data());
  local_->events.established(reply_data);
}

void UdConnection::ended(End end) noexcept {
  exchange_ = nullptr;
  switch (end) {
    case End::Disconnected: return report_end(Ending::Disconnected, "the peer disconnected");
    case End::Withdrawn: return report_end(Ending::NonPeerRejected, withdrawn_);
    case End::Unanswered:
      return report_end(Ending::Unreachable,
                        "the peer did not answer; check that it still runs and that the fabric carries "
                        "datagrams, or raise DAPL_UCM_RETRY");
  }
}

void UdConnection::release() noexcept {
  if (exchange_ != nullptr) manager_.machine.release(*std::exchange(exchange_, nullptr));
}

}  // namespace dapl::ucm
