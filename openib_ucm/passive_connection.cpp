#include "openib_ucm/passive_connection.h"

namespace dapl::ucm {

PassiveConnection::PassiveConnection(const ManagerState& manager, Exchange& exchange,
                                     const Message& request) noexcept
    : UdConnection(manager, handshake::kRequesterGone) {
  manager.machine.adopt(exchange, *this);
  exchange_ = &exchange;
  terms_ = along_handshake_path(fabric_.agree_to_request(request));
}

void PassiveConnection::accept(const LocalEnd& local, PrivateData data) {
  local_.emplace(local);
  if (exchange_ == nullptr) return report_end(Ending::Disconnected, handshake::kRequesterGone);
  data_.assign(data);
  make_ready(terms_);
}

void PassiveConnection::reject(PrivateData data) noexcept {
  if (exchange_ != nullptr) manager_.machine.reject(*std::exchange(exchange_, nullptr), data);
}

void PassiveConnection::established_by_data() noexcept {
  if (exchange_ != nullptr) manager_.machine.assume_established(*exchange_);
}

void PassiveConnection::ready() noexcept {
  manager_.machine.accept(*exchange_, fabric_.reply(*local_, terms_, data_.view()));
}

}  // namespace dapl::ucm
