// A completion queue that cannot overrun: every work queue reserves room for all that it can hold.
#pragma once

#include <list>
#include <unordered_map>

#include "dapl/seam/device.h"
#include "openib/verbs/port.h"

namespace dapl::verbs {

class DeviceQueuePair;

// One ibv_cq, and more on the same channel once that has reached the device's limit.
class CompletionQueue final : public dapl::CompletionQueue {
  enum class Armed : uint8_t { No, ForSolicited, ForAll };

 public:
  // What an ibv_cq's context points at.
  struct Ring {
    explicit Ring(CompletionQueue& queue) : owner(queue) {}
    ~Ring() { acknowledge_events(); }
    void acknowledge_events() noexcept;

    CompletionQueue& owner;
    OwnedCq cq;
    uint32_t reserved = 0;
    uint32_t unacknowledged = 0;
    Armed armed = Armed::No;  // stays set until the event has been read
  };

  // Room in one ring.
  class Reservation {
   public:
    Reservation(CompletionQueue& queue, uint32_t entries);
    ~Reservation() { ring_.reserved -= entries_; }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    CompletionQueue& queue() const { return ring_.owner; }
    ibv_cq* native() const { return ring_.cq.get(); }
    // False if the ring cannot grow that far.
    bool extend_to(uint32_t entries) noexcept;
    // Reports all that the ring holds.
    void drain() const noexcept;

   private:
    Ring& ring_;
    uint32_t entries_;
  };

  CompletionQueue(const Port& port, uint32_t expected_depth, CompletionQueueEvents& events);
  static CompletionQueue* of(dapl::CompletionQueue* queue) { return static_cast<CompletionQueue*>(queue); }

  bool poll() noexcept override;
  template <class Taker>
  Polled poll_one(Taker taker) noexcept;  // in device_queue_pair.h
  void arm(bool solicited_only) noexcept override;
  int descriptor() const noexcept override { return channel_closed_ ? -1 : descriptor_.get(); }
  void acknowledge() noexcept override;
  int polls_before_sleep() const noexcept override;
  void destroy() override;

  // The device has given up on a ring.
  void failed() noexcept;

  // The completion of a shared receive names its queue pair only by number.
  void add_sharer(DeviceQueuePair& queue_pair);
  void remove_sharer(uint32_t number) noexcept { sharers_.erase(number); }

 private:
  static constexpr int kPollBatch = 16;

  Ring& ring_with_room(uint32_t entries);
  Ring& add_ring(uint32_t entries);
  bool make_room(Ring& ring, uint32_t entries) const noexcept;
  void arm(Ring& ring, Armed wanted) noexcept;
  bool poll(ibv_cq* cq) noexcept;
  bool poll_all() noexcept;
  bool report_batch(int count) noexcept;
  void report(int index) noexcept;  // in `batch_`
  void report_unusual(const ibv_wc& completion) noexcept;

  ibv_cq* only_ring_ = nullptr;  // null once there are several
  ibv_wc batch_[kPollBatch];     // used only within one poll
  const Port& port_;
  CompletionQueueEvents& events_;
  OwnedChannel channel_;
  BorrowedDescriptor descriptor_;
  std::list<Ring> rings_;
  std::unordered_map<uint32_t, DeviceQueuePair*> sharers_;
  bool failed_ = false;
  bool channel_closed_ = false;
};

}  // namespace dapl::verbs
