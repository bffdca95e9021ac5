// Making, querying, changing and freeing an endpoint.
#include "dapl/endpoint/endpoint.h"

#include "dapl/adapter/adapter.h"

namespace dapl {
namespace {

DAT_RETURN_SUBTYPE subtype_for(DAT_EP_STATE state) {
  switch (state) {
    case DAT_EP_STATE_RESERVED: return DAT_INVALID_STATE_EP_RESERVED;
    case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_PASSCONNPENDING;
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_ACTCONNPENDING;
    case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: return DAT_INVALID_STATE_EP_TENTCONNPENDING;
    case DAT_EP_STATE_COMPLETION_PENDING: return DAT_INVALID_STATE_EP_COMPLPENDING;
    case DAT_EP_STATE_CONNECTED: return DAT_INVALID_STATE_EP_CONNECTED;
    case DAT_EP_STATE_DISCONNECT_PENDING: return DAT_INVALID_STATE_EP_DISCPENDING;
    case DAT_EP_STATE_DISCONNECTED: return DAT_INVALID_STATE_EP_DISCONNECTED;
    default: return DAT_INVALID_STATE_EP_UNCONNECTED;
  }
}

bool held_by_provider(DAT_EP_STATE state) {
  return state == DAT_EP_STATE_RESERVED || state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
         state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

// Programs written before watermarks worked leave the attribute at zero.
DAT_COUNT soft_watermark_of(const Configuration& configuration) {
  const DAT_COUNT watermark = configuration.attributes.srq_soft_hw;
  return configuration.srq && watermark > 0 ? watermark : DAT_WATERMARK_INFINITE;
}

}  // namespace

Endpoint::Endpoint(Adapter& adapter, const Configuration& configuration)
    : Object(adapter, kType, this),
      longest_send_(adapter.limits().max_message_size),
      longest_rdma_(adapter.limits().max_rdma_size),
      local_address_(adapter.manager().info().address),
      deadline_(adapter.loop(), [this] { deadline_passed(); }),
      finish_(adapter.lock(), [this] { finish_when_acknowledged(); }),
      confirm_(adapter.lock(), [this] {
        if (connection_) connection_->established_by_data();
      }) {
  configure(configuration);
}

Endpoint::~Endpoint() {
  if (!queue_pair_) {
    count_as_source(-1);
    return;
  }
  if (held_by_provider(state_)) set_state(DAT_EP_STATE_UNCONNECTED);
  end_now();
  datagrams_.reset();
  discard_windows();
  queue_pair_.reset();
  if (watching_receives_) configuration_.receive_evd->stop_observing();
  detach_events(false);
  count_as_source(-1);
}

void Endpoint::create(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                      DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd,
                      const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle) {
  const auto configuration =
      Configuration::make(adapter, zone, receive_evd, request_evd, connection_evd, nullptr, attributes, 6);
  require_argument(handle != nullptr, 7);
  *handle = (new Endpoint(adapter, configuration))->handle();
  adapter.count(DCNT_IA_EP_CREATE);
}

void Endpoint::create_with_srq(Adapter& adapter, DAT_PZ_HANDLE zone, DAT_EVD_HANDLE receive_evd,
                               DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd, DAT_SRQ_HANDLE srq,
                               const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle) {
  const auto configuration = Configuration::make(adapter, zone, receive_evd, request_evd, connection_evd,
                                                 &adapter.get<Srq>(srq), attributes, 7);
  require_argument(handle != nullptr, 8);
  auto endpoint = std::make_unique<Endpoint>(adapter, configuration);
  endpoint->set_watermarks(soft_watermark_of(configuration), DAT_WATERMARK_INFINITE);
  *handle = endpoint.release()->handle();
  adapter.count(DCNT_IA_EP_CREATE);
}

void Endpoint::configure(const Configuration& next) {
  const QueuePairSpec spec = next.queue_pair_spec();
  if (spec != spec_) {
    // A queue pair cannot be reshaped, and a new one would lose what is posted: receives, or datagrams.
    require_state(receives_.idle() && requests_.idle());
    const bool usable = spec.domain != nullptr;
    WorkQueue::Block requests = requests_.prepare(usable ? spec.request_depth : 0);
    WorkQueue::Block receives = receives_.prepare(usable ? spec.receive_depth : 0);
    replace_queue_pair(spec);
    detach_events(true);
    requests_.clear();
    requests_.add(std::move(requests));
    receives_.clear();
    receives_.add(std::move(receives));
    spec_ = spec;
  }
  count_as_source(-1);
  configuration_ = next;
  count_as_source(+1);
}

void Endpoint::replace_queue_pair(const QueuePairSpec& spec) {
  require_state(!datagrams_ || !datagrams_->resolving());
  std::unique_ptr<QueuePair> fresh;
  if (spec.domain != nullptr) fresh = adapter().device().create_queue_pair(spec, *this);
  discard_windows();
  if (queue_pair_) queue_pair_->destroy();
  datagrams_.reset();
  queue_pair_ = std::move(fresh);
}

void Endpoint::discard_windows() noexcept {
  while (!windows_.empty()) windows_.front().discard_window();
}

void Endpoint::detach_events(bool keep_all) noexcept {
  if (configuration_.request_evd) configuration_.request_evd->detach(requests_, handle(), keep_all);
  if (configuration_.receive_evd) configuration_.receive_evd->detach(receives_, handle(), keep_all);
  if (held_receives_ != 0)
    configuration_.receive_evd->detach(configuration_.srq->records(), handle(), keep_all);
}

void Endpoint::count_as_source(int change) noexcept {
  if (configuration_.request_evd) configuration_.request_evd->add_source(false, change);
  if (configuration_.receive_evd)
    configuration_.receive_evd->add_source(configuration_.solicited_only(), change);
}

void Endpoint::require_state(bool acceptable) const {
  require(acceptable, failure(DAT_INVALID_STATE, subtype_for(state_)));
}

void Endpoint::set_state(DAT_EP_STATE state) noexcept {
  state_ = state;
  streaming_ = state == DAT_EP_STATE_CONNECTED && !spec_.datagram;
}

void Endpoint::query(DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* parameters) {
  require_query(mask, DAT_EP_FIELD_ALL, parameters);
  *parameters = {
      .ia_handle = adapter().consumer_handle(),
      .ep_state = state_,
      .comm = {adapter().manager().info().address.family(), spec_.datagram ? SOCK_DGRAM : SOCK_STREAM, 0},
      .local_ia_address_ptr = &local_address_.any,
      .local_port_qual = local_port_,
      .remote_ia_address_ptr = &remote_address_.any,
      .remote_port_qual = remote_port_,
      .pz_handle = configuration_.zone.handle(),
      .recv_evd_handle = configuration_.receive_evd.handle(),
      .request_evd_handle = configuration_.request_evd.handle(),
      .connect_evd_handle = configuration_.connection_evd.handle(),
      .srq_handle = configuration_.srq.handle(),
      .ep_attr = configuration_.effective_attributes()};
}

void Endpoint::modify(DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  const Configuration next = configuration_.modified(adapter(), mask, *parameters);
  collect();
  const bool zone_may_change =
      state_ == DAT_EP_STATE_UNCONNECTED || state_ == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
  require_state(zone_may_change || (held_by_provider(state_) && next.zone.get() == zone()));
  require(!watching_receives_ || next.receive_evd.get() == configuration_.receive_evd.get(),
          failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RECV_WATERMARK));
  configure(next);
  if (next.srq && (mask & DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW) != 0)
    set_watermarks(soft_watermark_of(next), hard_watermark_);
}

void Endpoint::collect() noexcept {
  if (!requests_.idle()) configuration_.request_evd->collect();
  if (!receives_.idle() || configuration_.srq) configuration_.receive_evd->collect();
  adapter().lock().settle();
}

void Endpoint::get_status(DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle, DAT_BOOLEAN* requests_idle) {
  collect();
  store_if_wanted(state, state_);
  store_if_wanted(receives_idle, receives_.idle() ? DAT_TRUE : DAT_FALSE);
  store_if_wanted(requests_idle, requests_.idle() ? DAT_TRUE : DAT_FALSE);
}

void Endpoint::query_receives(DAT_COUNT* allocated, DAT_COUNT* span) {
  collect();
  const DAT_COUNT count = configuration_.srq ? held_receives_ : static_cast<DAT_COUNT>(receives_.posted());
  store_if_wanted(allocated, count);
  store_if_wanted(span, count);  // messages arrive in order, so there are no gaps
}

void Endpoint::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) {
  require_argument(soft >= DAT_WATERMARK_INFINITE, 2);
  require_argument(hard >= DAT_WATERMARK_INFINITE, 3);
  require(static_cast<bool>(configuration_.srq), kNotSupported);
  watch_receives(soft != DAT_WATERMARK_INFINITE || hard != DAT_WATERMARK_INFINITE);
  configuration_.attributes.srq_soft_hw = soft_watermark_ = soft;
  hard_watermark_ = hard;
  check_watermarks();
}

// A watermark is about a consumer that is not dequeuing, so someone else has to look.
void Endpoint::watch_receives(bool wanted) {
  if (wanted == watching_receives_) return;
  wanted ? configuration_.receive_evd->observe() : configuration_.receive_evd->stop_observing();
  watching_receives_ = wanted;
}

void Endpoint::reset() {
  if (state_ == DAT_EP_STATE_UNCONNECTED) return;
  require_state(state_ == DAT_EP_STATE_DISCONNECTED);
  replace_queue_pair(spec_);
  ending_.reset();
  set_state(DAT_EP_STATE_UNCONNECTED);
}

void Endpoint::free() {
  require_state(!held_by_provider(state_));
  if (queue_pair_) {
    end_now();
    discard_windows();
    queue_pair_->destroy();
  }
  adapter().count(DCNT_IA_EP_FREE);
  delete this;
}

Datagrams& Endpoint::datagrams() {
  require(spec_.datagram, kInvalidHandle<Endpoint>);
  if (!datagrams_) datagrams_ = std::make_unique<Datagrams>(*this);
  return *datagrams_;
}

}  // namespace dapl
