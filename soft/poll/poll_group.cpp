#include "soft/poll/poll_group.h"

#include <sched.h>

#include <memory>

namespace dapl::soft {
namespace {

constexpr std::chrono::microseconds kRingSpinTime{30};
constexpr std::chrono::microseconds kSocketSpinTime{60};

// Stands in for the Poller of each group that has none in the adapter's table. No peer sees it.
Poller unshared_poller;

}  // namespace

void PollGroup::Services::set_watchdog(bool on) noexcept {
  if (on != watchdog_.running()) on ? watchdog_.repeat(kPeriod) : watchdog_.stop();
}

void PollGroup::Services::defer() noexcept {
  if (!deferred_.running()) deferred_.start({});
}

uint32_t PollGroup::Services::processor() const noexcept { return sched_getcpu() + 1; }

void PollGroup::Services::stop() noexcept {
  deferred_.stop();
  watchdog_.stop();
}

PollGroup::PollGroup(Loop& loop, const Lane& lane, PollerTable* table)
    : lane_(lane),
      table_(table),
      ring_services_(
          lane_, [this] { rings_.serve(); }, [this] { rings_.watchdog(); }),
      socket_services_(
          lane_, [this] { sockets_.serve(); }, [this] { sockets_.watchdog(); }),
      sockets_(socket_services_, loop, lane_),
      poller_number_(table != nullptr ? table->take() : PollerTable::kSpare),
      rings_(ring_services_,
             poller_number_ != PollerTable::kSpare ? (*table)[poller_number_] : unshared_poller,
             poller_number_) {}

PollGroup::~PollGroup() {
  if (table_ != nullptr) table_->give_back(poller_number_);
}

void PollGroup::join(Member& member, Loop& loop, const Lane& lane, PollerTable* table) {
  const auto group_of = [](const Queue* queue) { return queue != nullptr ? queue->group : nullptr; };
  PollGroup* larger = group_of(member.queues[0]);
  PollGroup* smaller = group_of(member.queues[1]) != larger ? group_of(member.queues[1]) : nullptr;
  if (larger == nullptr || (smaller != nullptr && smaller->size_ > larger->size_)) std::swap(larger, smaller);
  if (larger == nullptr) larger = new PollGroup(loop, lane, table);

  std::unique_ptr<PollGroup> emptied;  // destroyed once the lane is free
  const Guard guard(lane);
  if (smaller != nullptr) {
    larger->absorb(*smaller);
    emptied.reset(smaller);
  }
  member.group = larger;
  larger->members_.push_back(member);
  ++larger->size_;
  for (Queue* queue : member.queues) {
    if (queue == nullptr || queue->users++ != 0) continue;
    queue->group = larger;
    if (queue->armed) larger->count_armed(+1);
  }
}

void PollGroup::leave(Member& member, const Lane& lane) noexcept {
  std::unique_ptr<PollGroup> emptied;
  const Guard guard(lane);
  PollGroup& group = *member.group;
  for (Queue* queue : member.queues) {
    if (queue == nullptr || --queue->users != 0) continue;
    queue->group = nullptr;
    if (queue->armed) group.count_armed(-1);
  }
  member.unlink();
  if (--group.size_ != 0) return;
  group.stop();
  emptied.reset(&group);
}

// If it throws, it has changed nothing.
void PollGroup::absorb(PollGroup& other) {
  rings_.reserve(other.rings_.size());
  sockets_.absorb(other.sockets_);
  for (Member& member : other.members_) {
    member.group = this;
    for (Queue* queue : member.queues) {
      if (queue != nullptr) queue->group = this;
    }
  }
  members_.splice(members_.end(), other.members_);
  size_ += other.size_;
  rings_.absorb(other.rings_);
  other.stop();
  if (other.armed_queues_ != 0) count_armed(other.armed_queues_);
}

void PollGroup::stop() noexcept {
  rings_.stop();
  ring_services_.stop();
  socket_services_.stop();
}

void PollGroup::set_armed(Queue& queue, bool armed) noexcept {
  assert(lane_.held());
  const bool was_armed = std::exchange(queue.armed, armed);
  if (armed || was_armed) count_armed(int{armed} - int{was_armed});
}

// A change of 0 arms a queue again.
void PollGroup::count_armed(int change) noexcept {
  armed_queues_ += change;
  if (change >= 0) {
    rings_.arm();
    sockets_.arm();
  } else if (armed_queues_ == 0) {
    rings_.disarm();
    sockets_.disarm();
  }
}

Clock::duration PollGroup::spin_time() const noexcept {
  return sockets_.empty() ? kRingSpinTime : kSocketSpinTime;
}

}  // namespace dapl::soft
