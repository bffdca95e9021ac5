#include "dapl/endpoint/datagrams.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

Route* route_of(Adapter& adapter, const DAT_IB_ADDR_HANDLE* handle) {
  const auto& routes = adapter.directory().route_by_address_handle;
  const auto found = handle != nullptr ? routes.find(handle->ah) : routes.end();
  return found != routes.end() ? found->second : nullptr;
}

}  // namespace

// One connect or accept, and afterwards the private data that its event points to.
class Datagrams::Exchange final : private ConnectionEvents {
 public:
  Exchange(Datagrams& owner, uint64_t number, const Address& peer)
      : owner_(owner),
        number_(number),
        peer_(peer),
        deadline_(adapter().loop(), [this] { ended(Ending::Unreachable, "no answer in time", {}); }),
        finish_(adapter().lock(), [this] { finish(); }) {}

  void connect(DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data) {
    connection_ = adapter().manager().connect(peer_, qualifier, owner_.endpoint_.local_end(*this), data);
    if (timeout != 0 && timeout != DAT_TIMEOUT_INFINITE) deadline_.start(std::chrono::microseconds(timeout));
    adapter().count(DCNT_IA_CM_AH_REQ_TX);
  }

  void accept(PendingRequest& request, PrivateData data) {
    // The passive side's event carries the request's data: MPI stacks tell the rank by it.
    success_ = DAT_IB_UD_PASSIVE_REMOTE_AH;
    data_ = request.data;
    request.connection->accept(owner_.endpoint_.local_end(*this), data);
    connection_ = std::move(request.connection);
  }

  bool finished() const { return notice_ == nullptr; }

 private:
  Adapter& adapter() const { return owner_.endpoint_.adapter(); }

  bool decide(DAT_IB_EXT_TYPE outcome) {
    if (outcome_) return false;
    outcome_ = outcome;
    finish_.schedule();
    return true;
  }

  void established(PrivateData data) noexcept override {
    if (decide(success_) && success_ == DAT_IB_UD_REMOTE_AH) data_.assign(data);
  }

  void ended(Ending ending, const char* cause, PrivateData data) noexcept override {
    const bool rejected = ending == Ending::PeerRejected;
    if (!decide(rejected ? DAT_IB_UD_CONNECT_REJECT : DAT_IB_UD_CONNECT_ERROR)) return;
    data_.assign(data);
    if (!rejected) report(cause);
  }

  void report(const char* cause) const {
    log(Log::Error, "%s: cannot resolve datagram peer %s: %s", adapter().name(),
        adapter().manager().describe(peer_).data(), cause);
  }

  void finish() noexcept {
    DAT_IB_EXTENSION_EVENT_DATA extension{};
    extension.type = *outcome_;
    extension.status = DAT_IB_OP_ERR;
    extension.context.as_64 = number_;
    extension.remote_ah.ia_addr = peer_.v6;
    DAT_IB_EVENT_NUMBER number = DAT_IB_UD_CONNECTION_ERROR_EVENT;
    if (outcome_ == DAT_IB_UD_CONNECT_REJECT) number = DAT_IB_UD_CONNECTION_REJECT_EVENT;
    try {
      if (outcome_ == success_) {
        extension.remote_ah = owner_.keep_route(connection_->take_datagram_peer(), peer_);
        extension.status = DAT_OP_SUCCESS;
        number = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
      }
    } catch (const std::exception& error) {
      extension.type = DAT_IB_UD_CONNECT_ERROR;
      report(error.what());
    }
    deadline_.stop();
    connection_.reset();

    notice_->event.event_number = static_cast<DAT_EVENT_NUMBER>(number);
    notice_->event.event_data.connect_event_data = {owner_.endpoint_.handle(), data_.size(), data_.pointer()};
    set_extension(notice_->event, extension);
    owner_.endpoint_.exchange_finished(std::move(notice_), extension.status == DAT_OP_SUCCESS);
  }

  Datagrams& owner_;
  const uint64_t number_;
  const Address peer_;
  DAT_IB_EXT_TYPE success_ = DAT_IB_UD_REMOTE_AH;
  std::optional<DAT_IB_EXT_TYPE> outcome_;
  StoredData data_;
  std::unique_ptr<Notice> notice_ = std::make_unique<Notice>();
  std::unique_ptr<Connection> connection_;
  Timer deadline_;
  Deferred finish_;
};

Datagrams::Datagrams(Endpoint& endpoint) : endpoint_(endpoint) {}

Datagrams::~Datagrams() {
  routes_.clear_and_dispose([this](Route* route) {
    endpoint_.adapter().directory().route_by_address_handle.erase(route->handle->native());
    delete route;
  });
}

template <class Begin>
void Datagrams::begin_exchange(const Address& peer, Begin begin) {
  const uint64_t number = ++last_exchange_;
  const auto entry = exchanges_.emplace(number, std::make_unique<Exchange>(*this, number, peer)).first;
  try {
    begin(*entry->second);
  } catch (...) {
    exchanges_.erase(entry);
    throw;
  }
}

void Datagrams::connect(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data) {
  begin_exchange(peer, [&](Exchange& exchange) { exchange.connect(qualifier, timeout, data); });
}

void Datagrams::accept(PendingRequest& request, PrivateData data) {
  begin_exchange(request.peer, [&](Exchange& exchange) { exchange.accept(request, data); });
}

DAT_IB_ADDR_HANDLE Datagrams::keep_route(DatagramPeer peer, const Address& address) {
  auto route = std::make_unique<Route>();
  route->handle = std::move(peer.handle);
  void* const native = route->handle->native();
  endpoint_.adapter().directory().route_by_address_handle.emplace(native, route.get());
  routes_.push_back(*route.release());
  endpoint_.adapter().count(DCNT_IA_CM_AH_RESOLVED);
  return {static_cast<ibv_ah*>(native), peer.queue_pair_number, address.v6};
}

bool Datagrams::resolving() const {
  return std::ranges::any_of(exchanges_, [](const auto& entry) { return !entry.second->finished(); });
}

void Datagrams::free_exchange(DAT_CONTEXT context) {
  const auto found = exchanges_.find(context.as_64);
  require_argument(found != exchanges_.end() && found->second->finished(), 2);
  exchanges_.erase(found);
}

void Datagrams::free_route(const DAT_IB_ADDR_HANDLE* handle) {
  Adapter& adapter = endpoint_.adapter();
  Route* const route = route_of(adapter, handle);
  require_argument(route != nullptr, 2);
  route->handle->destroy();
  adapter.directory().route_by_address_handle.erase(handle->ah);
  delete route;
}

const AddressHandle* Datagrams::find_route(Adapter& adapter, const DAT_IB_ADDR_HANDLE* handle) noexcept {
  const Route* route = route_of(adapter, handle);
  return route != nullptr ? route->handle.get() : nullptr;
}

}  // namespace dapl
