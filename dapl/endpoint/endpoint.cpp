// Making, querying, changing and freeing an endpoint.
#include "dapl/endpoint/endpoint.h"

#include "dapl/adapter/adapter.h"
#include "dapl/endpoint/completion.h"

namespace dapl {
namespace {

// One for the outcome of its connect or accept, and one for the end of the connection.
constexpr int kConnectionEvents = 2;

// Programs written before watermarks worked leave the attribute at zero.
DAT_COUNT soft_watermark_of(const Configuration& configuration) {
  const DAT_COUNT watermark = configuration.attributes.srq_soft_hw;
  return configuration.srq && watermark > 0 ? watermark : DAT_WATERMARK_INFINITE;
}

// Beginning in one of its EVDs' lanes spares an endpoint a merge.
const Lane* first_lane(const Configuration& configuration) {
  if (!configuration.request_evd) return nullptr;
  configuration.request_evd->leave_lane_if_unused();
  return &configuration.request_evd->lane();
}

}  // namespace

Endpoint::Endpoint(Adapter& adapter, const Configuration& configuration)
    : Object(adapter, kType, this, first_lane(configuration)),
      longest_send_(adapter.limits().max_message_size),
      longest_rdma_(adapter.limits().max_rdma_size),
      connection_(*this, state_),
      local_address_(adapter.manager().info().address) {
  configure(configuration);
}

Endpoint::~Endpoint() {
  retire();
  if (queue_pair_) connection_.end_now();
  datagrams_.reset();
  discard_windows();
  std::unique_ptr<QueuePair> queue_pair;
  {
    const Guard guard(lane());
    queue_pair = std::move(queue_pair_);
  }
  queue_pair.reset();  // may give back shared receives
  Guard guard(lane());
  if (srq_share_) srq_share_->set_watermarks(DAT_WATERMARK_INFINITE, DAT_WATERMARK_INFINITE);
  give_up_records(guard, true);
  count_as_user(-1);
  for (size_t i = 0; i < DCNT_EP_ALL_COUNTERS; ++i) adapter().freed_endpoint_counters()[i] += counters_[i];
  srq_share_.reset();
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
  endpoint->set_watermark(soft_watermark_of(configuration), DAT_WATERMARK_INFINITE);
  *handle = endpoint.release()->handle();
  adapter.count(DCNT_IA_EP_CREATE);
}

// The connection EVD stays out of it, since it gets no completions.
void Endpoint::join_lanes(const Configuration& next) {
  const std::array evds{next.request_evd.get(), next.receive_evd.get()};
  for (Evd* const evd : evds) {
    if (evd != nullptr && evd->lane().lock() != lane().lock()) evd->leave_lane_if_unused();
  }
  for (Evd* const evd : evds) {
    if (evd != nullptr) lane().merge(evd->lane());
  }
  if (next.srq) lane().merge(next.srq->lane());
}

void Endpoint::configure(const Configuration& next) {
  const QueuePairSpec spec = next.queue_pair_spec();
  const bool reshaped = spec != spec_;
  const Suspended no_posts(*this);
  std::unique_ptr<QueuePair> queue_pair;
  std::unique_ptr<Datagrams> datagrams;
  if (reshaped) {
    join_lanes(next);
    prepare_queues(next, spec);
    if (spec.domain != nullptr && spec.datagram) datagrams = std::make_unique<Datagrams>(*this);
    queue_pair = make_successor(spec);
  }

  // What this replaces is destroyed after the lane has been released.
  Guard guard(lane());
  if (reshaped) {
    give_up_records(guard, false);
    const bool usable = spec.domain != nullptr;
    request_evd_ = next.request_evd.get();
    receive_evd_ = next.receive_evd.get();
    requests_.configure(next.request_evd ? &request_evd_->pool() : nullptr, usable ? spec.request_depth : 0,
                        handle());
    receives_.configure(next.srq           ? &next.srq->pool()
                        : next.receive_evd ? &receive_evd_->pool()
                                           : nullptr,
                        usable ? spec.receive_depth : 0, handle());
    swap_queue_pair(queue_pair);
    datagrams_.swap(datagrams);
    spec_ = spec;
  }
  count_as_user(-1);
  configuration_ = next;
  count_as_user(+1);
  if (next.srq && !srq_share_) next.srq->add_share(srq_share_.emplace(*this));
}

// Does all that can fail before the queues are changed.
void Endpoint::prepare_queues(const Configuration& next, const QueuePairSpec& spec) {
  reserve_for_shared_receives();
  const Guard guard(lane());
  // A queue pair cannot be reshaped, and a new one would lose what is posted: receives, or datagrams.
  connection_.require_state(receives_.idle() && requests_.idle());
  // With these records, an endpoint that is alone on its EVDs never allocates in a post.
  const bool one_evd = next.request_evd.get() == next.receive_evd.get();
  if (next.request_evd)
    next.request_evd->pool().reserve(spec.request_depth + (one_evd ? spec.receive_depth : 0));
  if (next.receive_evd) next.receive_evd->pool().reserve(spec.receive_depth);
}

// The EVD needs a record of its own for each shared receive that this endpoint leaves on it. They are
// allocated while the call can still fail.
void Endpoint::reserve_for_shared_receives() {
  if (!srq_share_) return;
  const Guard guard(lane());
  receive_evd_->pool().reserve(size_t{receive_evd_->pool().in_use()} + receives_.unread() + 1);
}

// Makes a queue pair, and has the device give up the present one.
std::unique_ptr<QueuePair> Endpoint::make_successor(const QueuePairSpec& spec) {
  connection_.require_state(!datagrams_ || !datagrams_->resolving());
  std::unique_ptr<QueuePair> successor;
  if (spec.domain != nullptr) successor = adapter().device().create_queue_pair(spec, lane(), *this);
  discard_windows();
  if (queue_pair_) queue_pair_->destroy();
  return successor;
}

void Endpoint::swap_queue_pair(std::unique_ptr<QueuePair>& other) noexcept {
  queue_pair_.swap(other);
  if (queue_pair_) slot().shortcuts = {queue_pair_.get(), queue_pair_->driver_object()};
}

void Endpoint::discard_windows() noexcept {
  while (!windows_.empty()) windows_.front().discard_window();
}

void Endpoint::give_up_records(Guard& guard, bool may_drop) noexcept {
  if (requests_.unread() != 0) request_evd_->adopt_completions(guard, requests_, may_drop);
  if (receives_.unread() != 0) receive_evd_->adopt_completions(guard, receives_, may_drop);
  while (requests_.return_spares() || receives_.return_spares()) guard.let_others_in();
}

void Endpoint::count_as_user(int change) noexcept {
  if (configuration_.request_evd) configuration_.request_evd->count_sources(change);
  if (configuration_.receive_evd) configuration_.receive_evd->count_sources(change);
  if (configuration_.connection_evd)
    configuration_.connection_evd->reserve_entries(change * kConnectionEvents);
  if (configuration_.srq) adapter().async_evd()->reserve_entries(change);
}

void Endpoint::query(DAT_EP_PARAM_MASK /*mask*/, DAT_EP_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  connection_.catch_up();
  const bool active = connection_.active();
  *parameters = {
      .ia_handle = adapter().consumer_handle(),
      .ep_state = dat_state_of(connection_.state()),
      .comm = {adapter().manager().info().address.family(), spec_.datagram ? SOCK_DGRAM : SOCK_STREAM, 0},
      .local_ia_address_ptr = &local_address_.any,
      .local_port_qual = active ? connection_.active_port() : connection_.qualifier(),
      .remote_ia_address_ptr = &connection_.remote_address().any,
      .remote_port_qual = active ? connection_.qualifier() : connection_.active_port(),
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
  catch_up();
  const ConnectionState state = connection_.state();
  const bool zone_may_change =
      state == ConnectionState::Unconnected || state == ConnectionState::TentativePending;
  connection_.require_state(zone_may_change ||
                            (is_held_by_listener(state) && next.zone.get() == configuration_.zone.get()));
  // Only control calls set watermarks, so this may look.
  const bool watermarks = srq_share_ && srq_share_->has_watermarks();
  require(!watermarks || next.receive_evd.get() == configuration_.receive_evd.get(),
          failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RECV_WATERMARK));
  configure(next);
  if (srq_share_ && (mask & DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW) != 0)
    set_watermark(soft_watermark_of(next), srq_share_->hard_watermark());
}

void Endpoint::collect_requests() noexcept {
  if (!requests_.idle()) configuration_.request_evd->poller().collect();
}

void Endpoint::await_completion(Guard& guard, Clock::duration timeout) noexcept {
  const Use<Evd>& evd = requests_.idle() && configuration_.receive_evd ? configuration_.receive_evd
                                                                       : configuration_.request_evd;
  evd->poller().await_completion(guard, timeout);
}

void Endpoint::device_failed(const Object* evd) noexcept {
  if (evd != nullptr && evd != configuration_.request_evd.get() && evd != configuration_.receive_evd.get())
    return;
  const Guard guard(lane());
  connection_.fail();
}

uint32_t Endpoint::receives_posted() const {
  return configuration_.srq ? configuration_.srq->available() : receives_.posted();
}

std::array<std::pair<Evd*, uint32_t>, 2> Endpoint::unread_completions() {
  return {{{configuration_.request_evd.get(), requests_.unread()},
           {configuration_.receive_evd.get(), receives_.unread()}}};
}

// Brings the counts and the state up to date with what the device has done.
void Endpoint::catch_up() noexcept {
  {
    const Guard guard(lane());
    collect_requests();
    if (!receives_.idle() || srq_share_) configuration_.receive_evd->poller().collect();
  }
  connection_.catch_up();
}

void Endpoint::get_status(DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle, DAT_BOOLEAN* requests_idle) {
  catch_up();
  const Guard guard(lane());
  const ConnectionState now = connection_.state();
  if (requests_idle != nullptr && !requests_.idle() && !is_ending(now)) queue_pair_->report_all_requests();
  store_if_wanted(state, dat_state_of(now));
  store_if_wanted(receives_idle, receives_.idle() ? DAT_TRUE : DAT_FALSE);
  store_if_wanted(requests_idle, requests_.idle() ? DAT_TRUE : DAT_FALSE);
}

void Endpoint::recv_query(DAT_COUNT* allocated, DAT_COUNT* span) {
  catch_up();
  const Guard guard(lane());
  const DAT_COUNT buffers = srq_share_ ? srq_share_->held() : static_cast<DAT_COUNT>(receives_.posted());
  store_if_wanted(allocated, buffers);
  store_if_wanted(span, buffers);  // messages arrive in order, so there are no gaps
}

void Endpoint::set_watermark(DAT_COUNT soft, DAT_COUNT hard) {
  require_argument(soft >= DAT_WATERMARK_INFINITE, 2);
  require_argument(hard >= DAT_WATERMARK_INFINITE, 3);
  require(srq_share_.has_value(), kNotSupported);
  const Guard guard(lane());
  srq_share_->set_watermarks(soft, hard);
  configuration_.attributes.srq_soft_hw = soft;
  configuration_.receive_evd->poller().collect();
}

void Endpoint::reset() {
  connection_.catch_up();
  if (connection_.state() == ConnectionState::Unconnected) return;
  connection_.require_state(connection_.state() == ConnectionState::Disconnected);
  std::unique_ptr<Datagrams> datagrams = spec_.datagram ? std::make_unique<Datagrams>(*this) : nullptr;
  std::unique_ptr<QueuePair> queue_pair = make_successor(spec_);
  // What this replaces is destroyed after the lane has been released.
  const Guard guard(lane());
  swap_queue_pair(queue_pair);
  datagrams_.swap(datagrams);
  flushed_any_ = false;
  connection_.reset();
}

void Endpoint::free() {
  connection_.require_state(!is_held_by_listener(connection_.state()));
  if (queue_pair_) {
    connection_.end_now();
    discard_windows();
    queue_pair_->destroy();
  }
  reserve_for_shared_receives();
  adapter().count(DCNT_IA_EP_FREE);
  delete this;
}

Datagrams& Endpoint::datagrams() {
  require(datagrams_ != nullptr, kInvalidHandle<Endpoint>);
  return *datagrams_;
}

LocalEnd Endpoint::local_end(ConnectionEvents& events) const {
  return {*queue_pair_, events, static_cast<uint32_t>(configuration_.attributes.max_rdma_read_in),
          static_cast<uint32_t>(configuration_.attributes.max_rdma_read_out), spec_.datagram};
}

void Endpoint::post_connection_event(std::unique_ptr<PrivateDataEvent> entry) noexcept {
  entry->event.event_data.connect_event_data.ep_handle = handle();
  if (configuration_.connection_evd && !adapter().closing())
    configuration_.connection_evd->post(std::move(entry));
}

}  // namespace dapl
