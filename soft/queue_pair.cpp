#include "soft/queue_pair.h"

#include "dapl/api/transfer_calls.h"
#include "dapl/seam/backend.h"
#include "soft/memory/objects.h"

namespace dapl::soft {

SoftQueuePair::SoftQueuePair(AdapterState& adapter, uint32_t number, const QueuePairSpec& spec,
                             const Lane& lane, QueuePairEvents& events)
    : Member(adapter.keys, {Domain::zone_of(*spec.domain), number}, events, spec),
      adapter_(adapter),
      lane_(lane),
      shared_(static_cast<SharedReceives*>(spec.shared_queue)),
      attach_(lane, [this] { attach(); }) {
  transport_.key_user().lane = &lane;
  adapter.join(*this, static_cast<SoftCompletionQueue*>(spec.request_queue),
               static_cast<SoftCompletionQueue*>(spec.receive_queue), lane);
}

SoftQueuePair::~SoftQueuePair() {
  {
    const Guard guard(lane_);
    attach_.cancel();
    halt();
  }
  adapter_.keys.remove_user(transport_.key_user());
  adapter_.leave(*this, lane_);
}

void SoftQueuePair::connect(std::unique_ptr<RingChannel> ring, std::unique_ptr<TcpChannel> tcp,
                            const Diagnosis& path, ConnectionEvents& connection) noexcept {
  path_ = path;
  arriving_ = {std::move(ring), std::move(tcp)};
  connection_ = &connection;
  attach_.schedule();
}

void SoftQueuePair::attach() noexcept {
  Channels channels = std::move(arriving_);
  if (halted_) return;
  channels_ = std::move(channels);
  try {
    progress().connect(*this, channels_.ring.get(), channels_.tcp.get());
  } catch (const std::exception& error) {
    connection_->ended_on_lane(Ending::Broken, cause_of(error).data());
  }
}

DAT_RETURN SoftQueuePair::receive(Segments segments) noexcept {
  const DAT_RETURN status = transport_.responder().post(segments);
  if (transport_.lacks_receive()) [[unlikely]] {
    receive_posted();
  }
  return status;
}

DAT_RETURN SoftQueuePair::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  if (transport_.requester().full()) return kQueueFull;
  progress().post(*this, {FrameType::Send, segments, length, flags});
  return DAT_SUCCESS;
}

DAT_RETURN SoftQueuePair::post(const Request& request) noexcept {
  Requester& requester = transport_.requester();
  if (requester.full()) return kQueueFull;
  if (request.opcode == Request::Opcode::Write) [[likely]] {
    progress().post(*this, {FrameType::Write, request.segments, request.length, request.flags,
                            request.remote_key, request.remote_address});
  } else {
    requester.add(request);
    progress().posted(*this);
  }
  return DAT_SUCCESS;
}

DAT_RETURN SoftQueuePair::bind(const Binding& binding, uint32_t& key) noexcept {
  if (transport_.requester().full()) return kQueueFull;
  const uint32_t prepared =
      static_cast<Window&>(binding.window).prepare(binding, transport_.accessor().queue_pair);
  if (prepared == 0) return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
  key = prepared;
  transport_.requester().add_bind(key, binding.privileges);
  progress().posted(*this);
  return DAT_SUCCESS;
}

// The last megabytes of a request can take long to leave the socket. What else we send is not progress.
uint64_t SoftQueuePair::bytes_moved() const noexcept {
  const Requester& requester = transport_.requester();
  const bool sending = running() && channels_.tcp && (requester.in_flight() != 0 || requester.has_unsent());
  return requester.bytes_moved() - (sending ? channels_.tcp->undelivered() : 0);
}

Diagnosis SoftQueuePair::diagnose() noexcept {
  if (running()) progress().fetch_acknowledgements(*this);
  if (!running()) return {.path = ""};
  Diagnosis diagnosis = path_;
  diagnosis.lacks_receive = transport_.lacks_receive();
  diagnosis.last_sent = last_sent();
  if (transport_.requester().refused()) {
    diagnosis.obstacle = "the peer has posted no receive";
  } else if (channels_.tcp && channels_.tcp->undelivered() != 0) {
    diagnosis.obstacle = "the peer's host takes no more data: the peer is stopped, or the network is down";
  } else if (channels_.tcp) {
    diagnosis.obstacle = "the peer is stopped, or very busy: its host has taken the data";
  } else {
    diagnosis.obstacle = "the peer takes nothing from shared memory: it is frozen, or inside a proxy agent";
  }
  return diagnosis;
}

void SoftQueuePair::halt() noexcept {
  halted_ = true;
  StarvedQueuePair::unlink();
  progress().disconnect(*this);
}

// Closing the socket is what tells the peer.
void SoftQueuePair::move_to_error() noexcept {
  assert(halted_);
  channels_ = {};
}

void SoftQueuePair::channel_ended(const FrameChannel::End& end) noexcept {
  connection_->ended_on_lane(end.ending, end.cause);
}

void SoftQueuePair::needs_receive() noexcept {
  if (shared_ != nullptr) shared_->await(*this);
}

}  // namespace dapl::soft

void dapl::add_transfer_calls(DAT_PROVIDER& table) {
  fill_transfer_calls<soft::SoftQueuePair, soft::SoftCompletionQueue>(table);
}
