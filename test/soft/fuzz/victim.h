// The queue pair that the fuzzers attack, with a consumer that checks what must hold whatever the peer does.
#pragma once

#include <cstdlib>
#include <deque>
#include <functional>
#include <vector>

#include "soft/protocol/transport.h"

namespace soft_fuzz {

using namespace dapl;
using namespace dapl::soft;

inline void require(bool condition) {
  if (!condition) std::abort();
}

// Gives zeros once it has run out.
class Script {
 public:
  Script(const uint8_t* data, size_t size) : rest_(data, size) {}

  bool finished() const { return rest_.empty(); }
  template <class T = uint8_t>
  T take() {
    T value{};
    const size_t size = std::min(sizeof value, rest_.size());
    copy_bytes(&value, rest_.data(), size);
    rest_ = rest_.subspan(size);
    return value;
  }

 private:
  std::span<const uint8_t> rest_;
};

class Victim final : QueuePairEvents, SharedQueueEvents, TransportOwner {
 public:
  static constexpr uint32_t kSize = 256;

  explicit Victim(bool shared_receives)
      : shared_(kZone, kDepth, 2, lane_, *this),
        uses_shared_(shared_receives),
        transport_(keys(), {kZone, 1}, *this, *this,
                   {.shared_queue = shared_receives ? &shared_ : nullptr,
                    .request_depth = kDepth,
                    .receive_depth = kDepth,
                    .request_segments = 2,
                    .receive_segments = 2}) {
    for (size_t i = 0; i < kRegions; ++i) {
      regions_[i].resize(kSize);
      addresses_[i] = reinterpret_cast<uintptr_t>(regions_[i].data());
      region_keys_[i] = keys().add({.address = addresses_[i],
                                    .length = kSize,
                                    .zone = i == Foreign ? kZone + 1 : kZone,
                                    .rights = kRights[i]});
    }
  }

  ~Victim() {
    transport_.close();
    for (size_t i = 0; i < kRegions; ++i) {
      keys().remove(region_keys_[i]);
      require(i == Open || i == Local || std::ranges::count(regions_[i], 0) == kSize);
    }
  }

  Transport& transport() { return transport_; }

  // Keys and addresses differ from run to run, so the script names a region and an offset instead.
  Frame take_frame(Script& script) const {
    auto frame = script.take<Frame>();
    if (frame.key < kRegions) {
      frame.address += addresses_[frame.key];
      frame.key = region_keys_[frame.key];
    }
    return frame;
  }

  // What a poller may do in one visit.
  void visit() {
    transport_.receive();
    if (transport_.take_ack_request()) transport_.acknowledge();
    if (!transport_.failed()) transport_.transmit();
  }

  // One call by the consumer. `post_fast` is true if it has posted the request.
  void act(Script& script, const std::function<bool(const PlainRequest&)>& post_fast = {}) {
    const uint8_t action = script.take();
    const uint8_t first = script.take();
    const std::array segments{local(0, first / 2), local(kSize / 2, script.take() / 2)};
    if (action == 0) return receive(segments);
    if (action == 1) return free_region(first % 2 == 0 ? Open : Local);
    // Inline data is read at once, whatever its key.
    if (transport_.requester().full() || regions_[Local].empty()) return;
    ++requests_;
    if (action >= 128) {
      const Segments sent = Segments(segments).first(1 + action % 2);
      const PlainRequest request{FrameType::Send, sent,
                                 sent[0].segment_length + (sent.size() > 1 ? sent[1].segment_length : 0),
                                 action >= 192 ? uint32_t{DAT_COMPLETION_BARRIER_FENCE_FLAG} : 0};
      if (post_fast && post_fast(request)) return;
      transport_.requester().add(request);
      transport_.transmit();
      return;
    }
    const auto opcode = static_cast<Request::Opcode>(action % static_cast<int>(Request::Opcode::Datagram));
    const std::array result{local(0, sizeof(uint64_t))};
    const Segments used = opcode >= Request::Opcode::FetchAndAdd ? Segments(result) : Segments(segments);
    const uint32_t length = used[0].segment_length + (used.size() > 1 ? used[1].segment_length : 0);

    transport_.requester().add(Request{.opcode = opcode, .segments = used, .length = length});
    transport_.transmit();
  }

 private:
  enum Region { Open, ReadOnly, Foreign, Local, kRegions };
  static constexpr uint32_t kZone = 1;
  static constexpr uint32_t kDepth = 4;
  static constexpr Privileges kAll = KeyTable::kRemoteRights | DAT_MEM_PRIV_ALL_FLAG;
  static constexpr std::array<Privileges, kRegions> kRights{
      kAll, DAT_MEM_PRIV_READ_FLAG, kAll, KeyTable::kLocalRead | DAT_MEM_PRIV_LOCAL_WRITE_FLAG};

  static KeyTable& keys() {
    static KeyTable table;
    return table;
  }

  DAT_LMR_TRIPLET local(uint32_t offset, uint32_t length) const {
    return {addresses_[Local] + offset, length, region_keys_[Local]};
  }

  void receive(Segments segments) {
    const DAT_RETURN status =
        uses_shared_ ? shared_.post(segments, nullptr) : transport_.responder().post(segments);
    if (status == DAT_SUCCESS) capacities_.push_back(segments[0].segment_length + segments[1].segment_length);
    transport_.responder().invite();
    transport_.transmit();
  }

  // The memory goes too, so AddressSanitizer sees any later access.
  void free_region(Region region) {
    keys().remove(region_keys_[region]);
    regions_[region] = std::vector<uint8_t>();
  }

  void request_done(Status /*status*/) noexcept override { require(requests_-- != 0); }
  void receive_done(const Arrival& arrival) noexcept override {
    require(!capacities_.empty());
    require(arrival.kind == Arrival::Kind::WriteWithImmediate || arrival.length <= capacities_.front());
    capacities_.pop_front();
  }
  void shared_receive_done(SharedReceive* /*receive*/, const Arrival& arrival) noexcept override {
    receive_done(arrival);
  }
  void failed(const char* /*cause*/) noexcept override { require(!std::exchange(failed_, true)); }
  void data_arrived() noexcept override {}
  void needs_shared_receive() noexcept override {}
  void key_removed() noexcept override {}
  void transport_stopped() noexcept override {}
  void limit_reached() noexcept override {}
  void failed() noexcept override {}

  // Each is an allocation of its own, so AddressSanitizer guards its ends.
  std::array<std::vector<uint8_t>, kRegions> regions_;
  std::array<uintptr_t, kRegions> addresses_{};
  std::array<uint32_t, kRegions> region_keys_{};

  Lane lane_;
  SharedReceives shared_;
  bool uses_shared_;
  Transport transport_;
  uint32_t requests_ = 0;
  std::deque<uint32_t> capacities_;  // of the receives posted
  bool failed_ = false;
};

}  // namespace soft_fuzz
