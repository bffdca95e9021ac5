#include "soft/queue_pair.h"

#include "dapl/api/transfer_calls.h"
#include "dapl/seam/backend.h"
#include "soft/memory/objects.h"

namespace dapl::soft {
namespace {

constexpr uint32_t kAnswersThatMakeAHabit = 8;
// An answer is overdue after one or two of these.
constexpr std::chrono::microseconds kAnswerCheckInterval{500};

}  // namespace

SoftQueuePair::SoftQueuePair(KeyTable& keys, Progress& progress, uint32_t number, const QueuePairSpec& spec,
                             QueuePairEvents& events)
    : progress_(progress),
      shared_(static_cast<SharedReceives*>(spec.shared_queue)),
      link_(keys, {Domain::zone_of(*spec.domain), number}, events, spec),
      answer_check_(progress.loop(), [this] { check_on_answer(); }) {}

void SoftQueuePair::connect(std::unique_ptr<Channel> channel, ConnectionEvents& connection) {
  channel->start(*this);
  polls_before_parking_ = channel->traits().polls_before_parking;
  link_.attach(std::move(channel));
  connection_ = &connection;
  if (!park()) progress_.schedule(*this);
}

inline void SoftQueuePair::flush() noexcept {
  if (!running()) return;
  link_.flush();
  if (link_.unfinished()) progress_.schedule(*this);
}

inline void SoftQueuePair::note_post() noexcept {
  progress_.note_post();
  const uint32_t executed = link_.responder().executed();
  answers_in_a_row_ = executed - std::exchange(executed_at_post_, executed) == 1 ? answers_in_a_row_ + 1 : 0;
}

inline DAT_RETURN SoftQueuePair::posted() noexcept {
  note_post();
  flush();
  return DAT_SUCCESS;
}

DAT_RETURN SoftQueuePair::receive(Segments segments) noexcept {
  const DAT_RETURN status = link_.responder().post(segments);
  if (link_.responder().starved()) flush();
  return status;
}

DAT_RETURN SoftQueuePair::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  if (link_.requester().full()) return kQueueFull;
  note_post();
  if (!link_.send(segments, length, flags)) flush();
  return DAT_SUCCESS;
}

DAT_RETURN SoftQueuePair::post(const Request& request) noexcept {
  if (link_.requester().full()) return kQueueFull;
  link_.requester().add(request);
  return posted();
}

DAT_RETURN SoftQueuePair::bind(const Binding& binding, uint32_t& key) noexcept {
  if (link_.requester().full()) return kQueueFull;
  const uint32_t prepared =
      static_cast<Window&>(binding.window).prepare(binding, link_.accessor().queue_pair);
  if (prepared == 0) return failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
  key = prepared;
  link_.requester().add_bind(key, binding.privileges);
  return posted();
}

void SoftQueuePair::halt() noexcept {
  connection_ = nullptr;
  Pollable::unlink();
  StarvedQueuePair::unlink();
  if (link_.attached()) link_.close();
}

inline void SoftQueuePair::await_receive() noexcept {
  if (link_.responder().starved() && shared_ != nullptr) shared_->await(*this);
}

void SoftQueuePair::receive_posted() noexcept {
  flush();
  await_receive();
}

bool SoftQueuePair::advance(bool patient) noexcept {
  if (!running()) [[unlikely]] {
    Pollable::unlink();
    return false;
  }
  const bool moved = link_.advance(patient || answers_in_a_row_ >= kAnswersThatMakeAHabit);
  await_receive();
  if (const Channel::End& end = link_.channel().end(); end.cause != nullptr && running()) [[unlikely]] {
    std::exchange(connection_, nullptr)->ended(end.ending, end.cause);
  }
  return moved;
}

bool SoftQueuePair::expects_answer() noexcept {
  const uint32_t executed = link_.responder().executed();
  if (answers_in_a_row_ < kAnswersThatMakeAHabit || executed - executed_at_post_ != 1 || link_.output_waits())
    return false;
  if (answer_check_.running()) {
    expected_since_check_ = true;
  } else {
    start_answer_check();
  }
  return true;
}

void SoftQueuePair::start_answer_check() noexcept {
  executed_at_check_ = link_.responder().executed();
  expected_since_check_ = false;
  answer_check_.start(kAnswerCheckInterval);
}

// It goes on while answers do, because a timer costs less to restart from its own handler.
void SoftQueuePair::check_on_answer() noexcept {
  if (executed_at_post_ + 1 == executed_at_check_) {
    answers_in_a_row_ = 0;
    flush();
  } else if (expected_since_check_) {
    start_answer_check();
  }
}

bool SoftQueuePair::park() noexcept {
  if (!running()) return true;
  if (!expects_answer()) link_.flush();
  return !link_.unfinished() && link_.channel().park();
}

}  // namespace dapl::soft

void dapl::add_transfer_calls(DAT_PROVIDER& table) {
  fill_transfer_calls<soft::SoftQueuePair, CompletionQueue>(table);
}
