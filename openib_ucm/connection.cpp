#include "openib_ucm/connection.h"

namespace dapl::ucm {

void Connection::connect(const Station& peer, const std::optional<handshake::Path>& path,
                         DAT_CONN_QUAL qualifier, const LocalEnd& local, PrivateData data) {
  local_.emplace(local);
  data_.assign(data);
  if (!path) {
    return fail(Ending::Unreachable,
                "no GID of this port pairs with the peer's; use the same link layer, RoCE version and IP "
                "family on both, or set DAPL_IB_GID_INDEX");
  }
  when_reachable(*path, [this, peer, qualifier] {
    Message request = fabric_.request(*local_, data_.view());
    request.receiver = {
        .family = AF_INET6, .lid = peer.lid, .gid = peer.gid.bytes, .service = handshake::Service::Datagram};
    exchange_ = &machine_.connect(peer, qualifier, request, *this);
  });
}

void Connection::adopt(Exchange& exchange, const Message& request) noexcept {
  machine_.adopt(exchange, *this);
  exchange_ = &exchange;
  passive_ = true;
  terms_ = fabric_.agree(request);
}

void Connection::accept(const LocalEnd& local, PrivateData data) {
  local_.emplace(local);
  if (exchange_ == nullptr) return report_end(Ending::Disconnected, handshake::kRequesterGone);
  data_.assign(data);
  make_ready(terms_);
}

void Connection::reject(PrivateData data) noexcept {
  if (exchange_ != nullptr) machine_.reject(*std::exchange(exchange_, nullptr), data);
}

void Connection::established_by_data() noexcept {
  if (exchange_ != nullptr) machine_.assume_established(*exchange_);
}

void Connection::ready() noexcept {
  if (passive_) {
    machine_.accept(*exchange_, fabric_.reply(*local_, terms_, data_.view()));
  } else {
    machine_.confirm(*exchange_);
  }
}

void Connection::fail(Ending ending, const char* cause) noexcept {
  release();
  report_end(ending, cause);
}

std::string Connection::awaited() const {
  return std::string(passive_ ? "waiting for the requester to confirm" : "waiting for the reply") +
         ", attempt " + std::to_string(exchange_ != nullptr ? exchange_->sends() : 0);
}

void Connection::replied(const Message& reply) noexcept { make_ready(fabric_.agree(reply)); }

void Connection::established(handshake::Bytes reply_data) noexcept { local_->events.established(reply_data); }

void Connection::rejected(const Message& reject) noexcept {
  exchange_ = nullptr;
  report_reject(reject);
}

void Connection::ended(End end) noexcept {
  exchange_ = nullptr;
  switch (end) {
    case End::Disconnected: return report_end(Ending::Disconnected, "the peer disconnected");
    case End::Withdrawn:
      return report_end(Ending::NonPeerRejected,
                        passive_ ? handshake::kRequesterGone : "the peer withdrew its accept");
    case End::Unanswered:
      return report_end(Ending::Unreachable,
                        "the peer did not answer; check that it still runs and that the fabric carries "
                        "datagrams, or raise DAPL_UCM_RETRY");
  }
}

void Connection::release() noexcept {
  if (exchange_ != nullptr) machine_.release(*std::exchange(exchange_, nullptr));
}

}  // namespace dapl::ucm
