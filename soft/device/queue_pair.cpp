#include "soft/device/queue_pair.h"

#include "dapl/api/transfer_calls.h"
#include "dapl/net/network_fault.h"
#include "dapl/seam/backend.h"
#include "soft/memory/objects.h"

namespace dapl::soft {

SoftQueuePair::SoftQueuePair(AdapterState& adapter, uint32_t number, const QueuePairSpec& spec,
                             const Lane& lane, QueuePairEvents& events)
    : transport_(adapter.keys, {Domain::zone_of(*spec.domain), number}, events, *this, spec),
      adapter_(adapter),
      lane_(lane),
      shared_(static_cast<SoftSharedQueue*>(spec.shared_queue)),
      finish_bind_(adapter.loop.control(), [this] { finish_bind(); }) {
  transport_.key_user().lane = &lane;
  member_.queues = {static_cast<SoftCompletionQueue*>(spec.request_queue),
                    static_cast<SoftCompletionQueue*>(spec.receive_queue)};
  PollGroup::join(member_, adapter.loop, lane, adapter.pollers ? &*adapter.pollers : nullptr);
}

SoftQueuePair::~SoftQueuePair() {
  {
    const Guard guard(lane_);
    halt();
  }
  adapter_.keys.remove_user(transport_.key_user());
  PollGroup::leave(member_, lane_);
}

SoftQueuePair::Channel SoftQueuePair::make_channel(std::optional<RingChannel::Memory> rings,
                                                   Descriptor socket) {
  if (!rings)
    return {.socket =
                std::make_unique<PolledSocket>(transport_, lane_, std::move(socket), adapter_.silence_limit)};
  return {.ring = std::make_unique<PolledRing>(transport_, adapter_.loop, lane_, std::move(*rings),
                                               std::move(socket))};
}

void SoftQueuePair::connect(Channel channel, const Diagnosis& path, ConnectionEvents& connection) noexcept {
  const Guard guard(lane_);
  if (halted_) return;
  channel_ = std::move(channel);
  path_ = path;
  connection_ = &connection;
  try {
    if (PolledRing* const ring = channel_.ring.get()) {
      member_.group->rings().reserve(1);
      ring->channel().start([ring] { ring->poller().woken(*ring); });
      transport_.attach(ring->channel());
      ring_ = ring;
      member_.group->rings().add(*ring);
    } else {
      member_.group->sockets().add(*channel_.socket);
      socket_ = channel_.socket.get();
      transport_.attach(socket_->channel());
      member_.group->sockets().send(*socket_);
    }
  } catch (const std::exception& error) {
    connection.ended_on_lane(Ending::Broken, cause_of(error).data());
  }
}

DAT_RETURN SoftQueuePair::receive(Segments segments) noexcept {
  const DAT_RETURN status = transport_.responder().post(segments);
  if (transport_.responder().lacks_receive()) [[unlikely]] {
    invite();
  }
  return status;
}

[[gnu::noinline]] void SoftQueuePair::invite() noexcept {
  transport_.responder().invite();
  resume_output();
}

inline DAT_RETURN SoftQueuePair::post_plain(const PlainRequest& request) noexcept {
  if (transport_.requester().full()) return kQueueFull;
  if (ring_ == nullptr || !RingPoller::post_small(*ring_, transport_, request)) [[unlikely]] {
    // A copy field by field lets the compiler keep the original in registers.
    post_plain_slow(
        {request.type, request.segments, request.length, request.flags, request.key, request.address});
  }
  return DAT_SUCCESS;
}

[[gnu::noinline, gnu::flatten]] void SoftQueuePair::post_plain_slow(const PlainRequest& request) noexcept {
  if (ring_ != nullptr) return ring_->poller().post(*ring_, request);
  transport_.requester().add(request);
  resume_output();
}

DAT_RETURN SoftQueuePair::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  return post_plain({FrameType::Send, segments, length, flags});
}

DAT_RETURN SoftQueuePair::post(const Request& request) noexcept {
  if (request.opcode == Request::Opcode::Write) [[likely]] {
    return post_plain({FrameType::Write, request.segments, request.length, request.flags, request.remote_key,
                       request.remote_address});
  }
  if (transport_.requester().full()) return kQueueFull;
  transport_.requester().add(request);
  resume_output();
  return DAT_SUCCESS;
}

DAT_RETURN SoftQueuePair::bind(const Binding& binding, uint32_t& key) noexcept {
  if (transport_.requester().full()) return kQueueFull;
  const uint32_t prepared =
      static_cast<Window&>(binding.window).prepare(binding, transport_.accessor().queue_pair);
  if (prepared == 0) return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
  key = prepared;
  transport_.requester().add_bind(key, binding.privileges);
  resume_output();
  return DAT_SUCCESS;
}

// A queue pair in another lane may be in the middle of a step under the window's old key.
void SoftQueuePair::finish_bind() noexcept {
  adapter_.keys.await_users();
  const Guard guard(lane_);
  if (!running() || transport_.failed()) return;
  transport_.requester().finish_bind();
  resume_output();
}

[[gnu::noinline]] void SoftQueuePair::resume_output() noexcept {
  transport_.resume_output();
  if (ring_ != nullptr) {
    ring_->poller().send(*ring_);
  } else if (socket_ != nullptr) {
    member_.group->sockets().send(*socket_);
  }
}

// The last megabytes of a request can take long to leave the socket. What else we send is not progress.
uint64_t SoftQueuePair::bytes_moved() const noexcept {
  const Requester& requester = transport_.requester();
  const bool sending = socket_ != nullptr && (requester.in_flight() != 0 || requester.has_unsent());
  return requester.bytes_moved() - (sending ? socket_->channel().undelivered() : 0);
}

Diagnosis SoftQueuePair::diagnose() noexcept {
  if (!running()) return {.path = ""};
  const Requester& requester = transport_.requester();
  Diagnosis diagnosis = path_;
  diagnosis.lacks_receive = transport_.responder().lacks_receive();
  diagnosis.refused = requester.refused();
  if (diagnosis.refused) {
    diagnosis.stall_reason = "the peer has posted no receive";
  } else if (socket_ != nullptr) {
    diagnosis.stall_reason =
        socket_->channel().undelivered() != 0
            ? "the peer's host takes no more data: the peer is stopped, or the network is down"
            : "the peer is stopped, or very busy: its host has taken the data";
  } else {
    diagnosis.stall_reason =
        "the peer takes nothing from shared memory: it is frozen, or inside a proxy agent";
  }
  return diagnosis;
}

// The core hears first, so that it takes what we give back next for part of the end.
void SoftQueuePair::transport_stopped() noexcept {
  if (!transport_.failed()) {
    const FrameChannel::End& end = *(ring_ != nullptr ? ring_->channel().end() : socket_->channel().end());
    const char* const cause = end.cause;
    connection_->ended_on_lane(
        end.ending, cause != nullptr
                        ? cause
                        : connection_fault(end.error, adapter_.entry.address, adapter_.silence_limit).data());
  }
  halt();
}

void SoftQueuePair::halt() noexcept {
  halted_ = true;
  if (running()) {
    if (ring_ != nullptr) ring_->poller().remove(*ring_);
    if (socket_ != nullptr) member_.group->sockets().remove(*socket_);
    ring_ = nullptr;
    socket_ = nullptr;
    transport_.close();
  }
  if (shared_ != nullptr) shared_->remove_starved(*this);
}

// Closing the socket is what tells the peer.
void SoftQueuePair::move_to_error() noexcept {
  assert(halted_);
  channel_ = {};
}

}  // namespace dapl::soft

void dapl::add_transfer_calls(DAT_PROVIDER& table) {
  fill_transfer_calls<soft::SoftQueuePair, soft::SoftCompletionQueue, soft::SoftSharedQueue>(table);
}
