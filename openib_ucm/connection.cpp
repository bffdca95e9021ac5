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
  return ", attempt " + std::to_string(exchange_ != nullptr ? exchange_->sends() : 0) +
         fabric_.partition().advice;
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
    case End::Unanswered: break;
  }
  const ErrorText cause = formatted(
      "the peer did not answer %u messages; it has ended or is stopped, the fabric loses them, or it needs a "
      "higher DAPL_UCM_RETRY%s",
      manager_.machine.tuning().sends, fabric_.partition().advice.c_str());
  report_end(Ending::Unreachable, fabric_.port().fault_or(cause.data()).data());
}

void UdConnection::release() noexcept {
  if (exchange_ != nullptr) manager_.machine.release(*std::exchange(exchange_, nullptr));
}

}  // namespace dapl::ucm
