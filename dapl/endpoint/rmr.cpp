#include "dapl/endpoint/rmr.h"

#include "dapl/adapter/adapter.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/object/arguments.h"
#include "dat/lmr_by_key.h"

namespace dapl {
namespace {

constexpr Privileges kRemoteChange =
    Privileges{DAT_MEM_PRIV_REMOTE_WRITE_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

}  // namespace

Rmr::Rmr(Zone& zone, WindowScope scope)
    : Object(zone.adapter(), kType, this),
      zone_(&zone),
      scope_(scope),
      window_(adapter().device().create_window(zone.domain(), scope)),
      invalidated_(adapter().control(), [this] { forget_binding(); }),
      bind_failed_(adapter().control(), [this] {
        if (failed_bind_.exchange(0) == latest_bind_) discard_window();
      }) {}

Rmr::~Rmr() {
  retire();
  forget_binding();  // takes the directory's mutex, after which no lane can reach this
}

void Rmr::create_with_scope(Zone& zone, WindowScope scope, DAT_RMR_HANDLE* handle) {
  const DeviceInfo& device = zone.adapter().device().info();
  require_argument(handle != nullptr, 2);
  require(scope == WindowScope::Zone ? device.zone_windows : device.endpoint_windows, kNotSupported);
  *handle = (new Rmr(zone, scope))->handle();
  zone.adapter().count(DCNT_IA_RMR_CREATE);
}

void Rmr::create(Zone& zone, DAT_RMR_HANDLE* handle) { create_with_scope(zone, WindowScope::Zone, handle); }

void Rmr::create_for_endpoint(Zone& zone, DAT_RMR_HANDLE* handle) {
  create_with_scope(zone, WindowScope::Endpoint, handle);
}

void Rmr::query(DAT_RMR_PARAM_MASK /*mask*/, DAT_RMR_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = {.ia_handle = adapter().consumer_handle(),
                 .pz_handle = zone_.handle(),
                 .lmr_triplet = range_,
                 .mem_priv = privileges_,
                 .rmr_context = by_key_.key,
                 .rmr_scope = scope_ == WindowScope::Zone ? DAT_RMR_SCOPE_PZ : DAT_RMR_SCOPE_EP,
                 .va_type = DAT_VA_TYPE_VA};
}

Lmr& Rmr::bindable_region(DAT_LMR_HANDLE handle, const DAT_LMR_TRIPLET& range, Privileges privileges) const {
  const auto& by_key = adapter().directory().lmr_by_local_key;
  Lmr* const named = handle == dat::lmr_named_by_key() ? by_key.find(range.lmr_context) : nullptr;
  Lmr& lmr = named != nullptr ? *named : adapter().get<Lmr>(handle);
  require(!lmr.dying(), kInvalidHandle<Lmr>);
  require(&lmr.zone() == zone_.get(), failure(DAT_PROTECTION_VIOLATION));
  require_argument(lmr.contains(range.virtual_address, range.segment_length), 3);
  // A window cannot give a peer more than the region gives its owner.
  require((privileges & kRemoteChange) == 0 || (lmr.privileges() & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0,
          failure(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE));
  require((privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG) == 0 ||
              (lmr.privileges() & DAT_MEM_PRIV_LOCAL_READ_FLAG) != 0,
          failure(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_READ));
  return lmr;
}

void Rmr::bind(DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
               DAT_VA_TYPE address_type, DAT_EP_HANDLE endpoint_handle, DAT_RMR_COOKIE cookie,
               DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key) {
  require_argument(range != nullptr, 3);
  require_argument((privileges & ~kAllPrivileges) == 0, 4);
  require(address_type != DAT_VA_TYPE_ZB, kNotSupported);
  require_argument(address_type == DAT_VA_TYPE_VA, 5);
  auto& endpoint = adapter().get<Endpoint>(endpoint_handle);
  require(endpoint.configuration().zone.get() == zone_.get(), failure(DAT_PROTECTION_VIOLATION));
  Lmr* const lmr = range->segment_length == 0 ? nullptr : &bindable_region(lmr_handle, *range, privileges);

  // The old key must be dead before the new bind can complete, so first ask whether the endpoint takes it.
  if (lmr_ && !window_->can_be_bound_through(*endpoint.queue_pair())) {
    {
      const Guard guard(endpoint.lane());
      const DAT_RETURN refusal = endpoint.admit_request(DAT_DTO_BIND_MW);
      require(refusal == DAT_SUCCESS, refusal);
    }
    discard_window();
  }
  if (!window_) window_ = adapter().device().create_window(zone_->domain(), scope_);
  const Binding binding{*window_,
                        lmr != nullptr ? &lmr->region() : nullptr,
                        range->virtual_address,
                        range->segment_length,
                        privileges,
                        flags,
                        static_cast<bool>(lmr_)};
  uint32_t new_key = 0;
  const DAT_RETURN status = endpoint.post_bind(binding, handle(), latest_bind_ + 1, cookie, new_key);
  require(status == DAT_SUCCESS, status);

  ++latest_bind_;
  forget_binding();
  store_if_wanted(key, new_key);
  if (scope_ == WindowScope::Endpoint) {
    ListHook<Rmr>::unlink();
    endpoint.adopt_window(*this);
  }
  if (lmr == nullptr) return;
  lmr_ = lmr;
  range_ = *range;
  privileges_ = privileges;
  const std::lock_guard hold(adapter().directory().mutex);
  adapter().directory().rmr_by_key.insert(by_key_, new_key, *this);
}

void Rmr::forget_binding() noexcept {
  {
    const std::lock_guard hold(adapter().directory().mutex);
    adapter().directory().rmr_by_key.erase(by_key_);
  }
  invalidated_.cancel();
  lmr_ = nullptr;
  range_ = {};
  privileges_ = DAT_MEM_PRIV_NONE_FLAG;
}

void Rmr::discard_window() noexcept {
  window_.reset();
  forget_binding();
  ListHook<Rmr>::unlink();
}

void Rmr::note_invalidated(Adapter& adapter, DAT_RMR_CONTEXT key) noexcept {
  Adapter::Directory& directory = adapter.directory();
  const std::lock_guard hold(directory.mutex);
  if (Rmr* const rmr = directory.rmr_by_key.find(key)) rmr->invalidated_.schedule();
}

void Rmr::note_failed_bind(Adapter& adapter, DAT_RMR_HANDLE handle, uint32_t bind_number) noexcept {
  const std::lock_guard hold(adapter.directory().mutex);
  Rmr* const rmr = adapter.find<Rmr>(handle);
  if (rmr == nullptr || bind_number < rmr->failed_bind_) return;
  rmr->failed_bind_ = bind_number;
  rmr->bind_failed_.schedule();
}

void Rmr::free() {
  if (window_) window_->destroy();
  adapter().count(DCNT_IA_RMR_FREE);
  delete this;
}

std::optional<DAT_LMR_TRIPLET> Rmr::local_segment(Adapter& adapter, const DAT_RMR_TRIPLET& memory) noexcept {
  Adapter::Directory& directory = adapter.directory();
  const std::lock_guard hold(directory.mutex);
  const Rmr* const window = directory.rmr_by_key.find(memory.rmr_context);
  if (window != nullptr && !within(memory.virtual_address, memory.segment_length,
                                   window->range_.virtual_address, window->range_.segment_length))
    return std::nullopt;
  const Lmr* const lmr =
      window != nullptr ? window->lmr_.get() : directory.lmr_by_remote_key.find(memory.rmr_context);
  if (lmr == nullptr || !lmr->contains(memory.virtual_address, memory.segment_length)) return std::nullopt;
  return DAT_LMR_TRIPLET{memory.virtual_address, memory.segment_length, lmr->local_key()};
}

}  // namespace dapl
