#include "dapl/endpoint/datagrams.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {

// One connect or accept, and afterwards the private data that its event points to.
class Datagrams::Exchange final : private ConnectionEvents {
 public:
  Exchange(Datagrams& owner, uint64_t number, const Address& peer)
      : owner_(owner), number_(number), peer_(peer), finish_(adapter().control(), [this] { finish(); }) {}

  void connect(DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, PrivateData data) {
    attempt_ = std::make_unique<ConnectAttempt>(adapter(), owner_.endpoint_.local_end(*this), connection_);
    attempt_->start(peer_, qualifier, timeout, data);
    adapter().count(DCNT_IA_CM_AH_REQ_TX);
  }

  void accept(PendingRequest& request, PrivateData data) {
    // The passive side's event carries the request's data: MPI stacks tell the rank by it.
    success_ = DAT_IB_UD_PASSIVE_REMOTE_AH;
    *data_ = request.data;
    request.connection->accept(owner_.endpoint_.local_end(*this), data);
    connection_ = std::move(request.connection);
  }

  bool finished() const { return event_ == nullptr; }

 private:
  Adapter& adapter() const { return owner_.endpoint_.adapter(); }

  bool decide(DAT_IB_EXT_TYPE outcome) {
    if (outcome_) return false;
    outcome_ = outcome;
    finish_.schedule();
    return true;
  }

  void established(PrivateData data) noexcept override {
    if (decide(success_) && success_ == DAT_IB_UD_REMOTE_AH) data_->assign(data);
  }

  void ended(Ending ending, const char* cause, PrivateData data) noexcept override {
    if (ending == Ending::NoListener && attempt_ && attempt_->ask_again()) return;
    const bool rejected = ending == Ending::PeerRejected;
    if (!decide(rejected ? DAT_IB_UD_CONNECT_REJECT : DAT_IB_UD_CONNECT_ERROR)) return;
    data_->assign(data);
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
        extension.remote_ah = owner_.keep_peer(connection_->take_datagram_peer(), peer_);
        extension.status = DAT_OP_SUCCESS;
        number = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
      }
    } catch (const std::exception& error) {
      extension.type = DAT_IB_UD_CONNECT_ERROR;
      report(cause_of(error).data());
    }
    connection_.reset();
    attempt_.reset();

    event_->event.event_number = static_cast<DAT_EVENT_NUMBER>(number);
    event_->data = data_;
    set_extension(event_->event, extension);
    if (extension.status == DAT_OP_SUCCESS)
      owner_.endpoint_.connection().change(ConnectionState::Unconnected, ConnectionState::Resolved);
    owner_.endpoint_.post_connection_event(std::move(event_));
  }

  Datagrams& owner_;
  const uint64_t number_;
  const Address peer_;
  DAT_IB_EXT_TYPE success_ = DAT_IB_UD_REMOTE_AH;
  std::optional<DAT_IB_EXT_TYPE> outcome_;
  std::shared_ptr<StoredData> data_ = std::make_shared<StoredData>();
  std::unique_ptr<PrivateDataEvent> event_ = std::make_unique<PrivateDataEvent>();
  std::unique_ptr<ConnectAttempt> attempt_;
  std::unique_ptr<Connection> connection_;
  Deferred finish_;
};

Datagrams::Datagrams(Endpoint& endpoint) : endpoint_(endpoint) {
  endpoint.adapter().directory().datagram_endpoints.push_back(this);
}

Datagrams::~Datagrams() {
  Adapter::Directory& directory = endpoint_.adapter().directory();
  std::erase(directory.datagram_endpoints, this);
  if (peers_.empty()) return;
  for (const ResolvedPeer& peer : peers_) {
    const std::lock_guard hold(directory.mutex);
    directory.peer_by_address_handle.erase(peer.handle->native());
  }
  empty_all_caches();
  peers_.clear_and_dispose(std::default_delete<ResolvedPeer>());
}

// Afterwards no post can be using an address handle that has left the directory.
void Datagrams::empty_all_caches() noexcept {
  for (Datagrams* const each : endpoint_.adapter().directory().datagram_endpoints) {
    const Guard guard(each->endpoint_.lane());
    each->recently_used_ = {};
  }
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

DAT_IB_ADDR_HANDLE Datagrams::keep_peer(DatagramPeer peer, const Address& address) {
  auto resolved = std::make_unique<ResolvedPeer>();
  resolved->handle = std::move(peer.handle);
  void* const native = resolved->handle->native();
  Adapter::Directory& directory = endpoint_.adapter().directory();
  const std::lock_guard hold(directory.mutex);
  directory.peer_by_address_handle.emplace(native, resolved.get());
  peers_.push_back(*resolved.release());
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

void Datagrams::free_address_handle(const DAT_IB_ADDR_HANDLE* handle) {
  require_argument(handle != nullptr, 2);
  Adapter::Directory& directory = endpoint_.adapter().directory();
  std::unique_lock hold(directory.mutex);
  auto entry = directory.peer_by_address_handle.extract(handle->ah);
  hold.unlock();
  require_argument(!entry.empty(), 2);
  empty_all_caches();
  try {
    entry.mapped()->handle->destroy();
  } catch (...) {
    hold.lock();
    directory.peer_by_address_handle.insert(std::move(entry));
    throw;
  }
  delete entry.mapped();
}

const AddressHandle* Datagrams::find(const DAT_IB_ADDR_HANDLE* handle) noexcept {
  if (handle == nullptr) return nullptr;
  const AddressHandle*& cached =
      recently_used_[reinterpret_cast<uintptr_t>(handle->ah) % recently_used_.size()];
  if (cached != nullptr && cached->native() == handle->ah) return cached;
  Adapter::Directory& directory = endpoint_.adapter().directory();
  const std::lock_guard hold(directory.mutex);
  const auto found = directory.peer_by_address_handle.find(handle->ah);
  return cached = found != directory.peer_by_address_handle.end() ? found->second->handle.get() : nullptr;
}

}  // namespace dapl
