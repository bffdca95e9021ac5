#include "openib_ucm/active_connection.h"

namespace dapl::ucm {

ActiveConnection::ActiveConnection(const ManagerState& manager, const UdAddress& peer,
                                   DAT_CONN_QUAL qualifier, const LocalEnd& local, PrivateData data)
    : UdConnection(manager, "the peer withdrew its accept") {
  local_.emplace(local);
  data_.assign(data);
  const std::optional<handshake::Path> path = manager.transport.path_to(peer);
  if (!path) {
    report_end(Ending::Unreachable,
               "no GID of this port pairs with the peer's; use the same link layer, RoCE version and IP "
               "family on both, or set DAPL_IB_GID_INDEX");
    return;
  }
  proposal_ = path->source;
  when_reachable(*path, [this, peer, qualifier] {
    Message request = fabric_.request(*local_, proposal_, data_.view());
    request.alternatives.clear();
    request.receiver = {
        .family = AF_INET6, .lid = peer.lid, .gid = peer.gid.bytes, .service = handshake::Service::Datagram};
    exchange_ = &manager_.machine.connect(peer, qualifier, request, *this);
  });
}

void ActiveConnection::replied(const Message& reply) noexcept {
  make_ready(along_handshake_path(fabric_.agree_to_reply(reply, proposal_)));
}

// OFA dapl does not say why its provider rejects, and it is nearly always for want of a listener.
void ActiveConnection::rejected(const Message& reject) noexcept {
  exchange_ = nullptr;
  if (reject.op == handshake::Op::ConsumerReject || reject.refused_by_listener) return report_reject(reject);
  report_end(Ending::NoListener,
             "nobody listens there; check that the peer has a service point on that qualifier");
}

}  // namespace dapl::ucm
