#pragma once

#include <array>
#include <atomic>
#include <list>
#include <optional>
#include <span>

#include "dapl/base/key_index.h"
#include "dapl/seam/device.h"
#include "openib/verbs/port.h"

namespace dapl::verbs {

class DeviceQueuePair;

// The completion queue of an EVD. It cannot overrun, because every send and receive queue reserves room for
// all that it can hold. It is one ibv_cq, which grows with those reservations; where that cannot grow,
// further ones are added on the same completion channel.
//
// Its lane guards what polls use, and the control lock the reservations.
class CompletionQueue final : public dapl::CompletionQueue {
 public:
  // An ibv_cq, and what its context points at.
  struct DeviceCq {
    explicit DeviceCq(CompletionQueue& queue) : owner(queue) {}
    ~DeviceCq() { prepare_destruction(); }
    void prepare_destruction() noexcept;

    CompletionQueue& owner;
    OwnedCq cq;
    uint32_t size = 0;  // as asked for: some drivers report more than can be used
    uint32_t reserved = 0;
    uint32_t unacknowledged = 0;
    bool armed = false;  // stays set until the event has been read
  };

  // Room in one DeviceCq.
  class Reservation {
   public:
    Reservation(CompletionQueue& queue, uint32_t entries);
    ~Reservation();
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    CompletionQueue& queue() const { return device_cq_.owner; }
    ibv_cq* native() const { return device_cq_.cq.get(); }
    // False if the DeviceCq cannot grow that far.
    bool extend_to(uint32_t entries) noexcept;
    Pin pin() const;

    // [lane] Reports a batch of completions. True if there may be more.
    bool poll() const noexcept { return queue().poll(native()) == Polled::More; }
    // Reports all that the DeviceCq holds now, and lets other threads have the lane meanwhile.
    void drain(Guard& guard) const noexcept;
    // [lane] Has the queue polled even if no consumer calls, for the sake of a backlog. Throws only for true.
    void poll_in_background(bool wanted);

   private:
    DeviceCq& device_cq_;
    uint32_t entries_;
    bool in_background_ = false;
  };

  CompletionQueue(const Port& port, uint32_t expected_depth, const Lane& lane, CompletionQueueEvents& events);
  static CompletionQueue* of(dapl::CompletionQueue* queue) { return static_cast<CompletionQueue*>(queue); }

  Polled poll() noexcept override;
  // For Evd::dequeue(). It makes the next completion the event, and keeps the rest of the batch for later. If
  // it cannot, it reports nothing and gives Polled::More.
  Polled poll_into(void* first_cq, DAT_EVENT& event) noexcept;
  void* driver_object() const noexcept override { return device_cqs_.front().cq.get(); }
  void arm() noexcept override;
  int descriptor() const noexcept override { return channel_closed_ ? -1 : descriptor_.get(); }
  void acknowledge() noexcept override;
  Clock::duration spin_time() const noexcept override;
  void destroy() override;

  // The device has given up on a DeviceCq. Under either lock.
  [[gnu::cold, gnu::noinline]] void failed() noexcept;

  // [lane] The completion of a shared receive names its queue pair only by number.
  KeyIndex<DeviceQueuePair>& sharers() { return sharers_; }

  // For the queue pairs whose requests complete here. They share a lane, so their posts never overlap, and
  // the driver can do without its own locks. Null if the driver has none to give.
  ibv_td* thread_domain() noexcept;

 private:
  static constexpr int kPollBatch = 16;

  DeviceCq& find_room(uint32_t entries);
  bool make_room(DeviceCq& device_cq, uint32_t entries) const noexcept;
  DeviceCq& add_device_cq(uint32_t entries);
  void arm(DeviceCq& device_cq) noexcept;
  // These are in transfers.cpp, as poll() and poll_into() are.
  int fill_batch(ibv_cq* cq) noexcept;
  bool hand_out(const ibv_wc& completion, DAT_EVENT& event) noexcept;
  void report(std::span<const ibv_wc> completions) noexcept;
  Polled poll_unguarded(ibv_cq* cq) noexcept;
  Polled poll(ibv_cq* cq) noexcept;  // guarded against cancellation, where the driver needs that

  bool polls_plainly_ = false;  // there is one DeviceCq, and its polls need no guard against cancellation
  // The part of `batch_` that has not been reported.
  const ibv_wc* next_ = nullptr;
  const ibv_wc* end_ = nullptr;
  KeyIndex<DeviceQueuePair> sharers_;
  std::array<ibv_wc, kPollBatch> batch_;
  const Port& port_;
  const Lane& lane_;
  CompletionQueueEvents& events_;
  std::optional<OwnedTd> thread_domain_;  // once asked for
  OwnedChannel channel_;
  BorrowedDescriptor descriptor_;
  std::list<DeviceCq> device_cqs_;  // changed under both locks
  std::atomic<bool> failed_ = false;
  bool channel_closed_ = false;
};

}  // namespace dapl::verbs
