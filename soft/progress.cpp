#include "soft/progress.h"

#include <algorithm>

#include "dapl/base/log.h"

namespace dapl::soft {
namespace {

// A consumer that dequeues once or twice and then watches memory is not polling.
constexpr uint32_t kPollsThatBeginASession = 8;
constexpr int kVisitsPerPass = 64;
constexpr std::chrono::milliseconds kTick{1};
// A consumer that polls sockets and has not done so for this long has stopped.
constexpr std::chrono::microseconds kSilentPoller{100};

constexpr std::chrono::microseconds kRingSpinTime{30};
constexpr std::chrono::microseconds kSocketSpinTime{60};

}  // namespace

Progress::Progress(Loop& loop, const Lane& lane, PollerTable& pollers)
    : lane_(lane),
      sockets_(loop, lane_, [this] { serve(); }),
      tick_(lane_, [this] { tick(); }),
      continuation_(lane_, [this] { continue_now(); }),
      loop_(loop),
      pollers_(pollers),
      poller_number_(pollers.take()) {
  poller_ = &pollers[poller_number_];
}

Progress::~Progress() {
  assert(size() == 0 && session_ == 0);
  pollers_.give_back(poller_number_);
}

void Progress::join(Member& member, Queue* requests, Queue* receives) {
  assert(lane_.held());
  if (free_numbers_.empty()) {
    free_numbers_.reserve(std::bit_ceil(members_.size() + 1));
    members_.push_back(nullptr);
    free_numbers_.push_back(members_.size() - 1);
  }
  member.progress_ = this;
  member.number_ = free_numbers_.back();
  member.queues_ = {requests, receives};
  free_numbers_.pop_back();
  members_[member.number_] = &member;
  for (Queue* queue : member.queues_) {
    if (queue == nullptr || queue->users++ != 0) continue;
    queue->progress = this;
    if (queue->armed) ++armed_;
  }
}

void Progress::leave(Member& member) noexcept {
  assert(lane_.held() && member.channel_ == nullptr);
  for (Queue* queue : member.queues_) {
    if (queue == nullptr || --queue->users != 0) continue;
    queue->progress = nullptr;
    if (queue->armed) --armed_;
  }
  members_[member.number_] = nullptr;
  free_numbers_.push_back(member.number_);
  if (size() == 0) stop();
}

void Progress::stop() noexcept {
  if (session_ != 0) poller_->session = session_ = 0;
  tick_.stop();
  continuation_.stop();
}

// The peers of the members that move may still mark the old Poller, so each is visited and parked afresh.
void Progress::absorb(Progress& other) {
  members_.reserve(members_.size() + other.size());
  free_numbers_.reserve(members_.capacity());
  sockets_.absorb(other.sockets_);

  other.stop();
  other.active_.clear();
  for (Member* member : other.members_) {
    if (member == nullptr) continue;
    member->progress_ = this;
    member->number_ = members_.size();
    members_.push_back(member);
    for (Queue* queue : member->queues_) {
      if (queue != nullptr) queue->progress = this;
    }
    if (member->ring_ != nullptr) member->ring_->set_poller(poller_number_);
    if (member->running()) activate(*member);
  }
  armed_ += other.armed_;
  other.members_.clear();
  other.free_numbers_.clear();
  watch_sockets();
  if (active_.empty()) return;
  need_tick();
  end_session();
}

void Progress::connect(Member& member, RingChannel* ring, TcpChannel* tcp) {
  assert(lane_.held() && (ring == nullptr) != (tcp == nullptr));
  if (ring != nullptr) {
    ring->start([&member] { member.progress_->ring_woken(member); });
    ring->set_poller(poller_number_);
    member.channel_ = member.ring_ = ring;
  } else {
    sockets_.add(member, tcp->socket());
    member.channel_ = member.tcp_ = tcp;
    watch_sockets();
  }
  member.transport_.attach(*member.channel_);
  // The peer may have written before we were there to be woken, and the consumer may have posted.
  activate(member);
  in_handler_ = true;
  visit(member);
  in_handler_ = false;
}

void Progress::disconnect(Member& member) noexcept {
  assert(lane_.held());
  if (member.channel_ == nullptr) return;
  deactivate(member);
  if (member.tcp_ != nullptr) sockets_.remove(member);
  member.transport_.close();
  member.channel_ = nullptr;
  member.ring_ = nullptr;
  member.tcp_ = nullptr;
}

void Progress::find_marked_rings() noexcept {
  poller_->take_marks([this](size_t number) {
    for (; number < members_.size(); number += Poller::kBits) {
      Member* const member = members_[number];
      if (member != nullptr && member->ring_ != nullptr && !member->ring_->parked()) activate(*member);
    }
  });
}

bool Progress::has_work(const Member& member) noexcept {
  const Transport& transport = member.transport_;
  if (transport.output_unfinished()) return true;
  if (transport.held() != Responder::Obstacle::None) return transport.hold_is_over();
  return transport.input_waits() ||
         (member.ring_ != nullptr ? member.ring_->has_input() : member.tcp_->has_input());
}

// Whether a member that a pass has not reached can be left as it is, with no poll to follow.
bool Progress::needs_visit(const Member& member) const noexcept {
  if (has_work(member) || (armed_ != 0 && member.transport_.unasked())) return true;
  if (member.ring_ == nullptr) return armed_ != 0 && member.tcp_->batching();
  return session_ == 0 && (!member.ring_->parked() || member.ring_->stalled());
}

[[gnu::noinline]] void Progress::report_end(Member& member) noexcept {
  if (member.transport_.failed()) return;
  member.channel_ended(member.channel_->end());
  disconnect(member);
}

inline bool Progress::pass() noexcept {
  bool moved = false;
  uint32_t bytes = 0;
  auto next = active_.begin();
  for (int i = 0; i < kVisitsPerPass && bytes < Transport::kBatchBytes && next != active_.end(); ++i) {
    Member& member = *next++;
    const uint32_t before = member.transport_.bytes_handled();
    if (member.transport_.failed()) [[unlikely]] {
      deactivate(member);
    } else if (visit(member)) {
      moved = true;
      bytes += member.transport_.bytes_handled() - before;
    }
  }
  if (next == active_.end()) [[likely]] {
    return moved;
  }
  const auto needs = [this](const Member& member) { return needs_visit(member); };
  if ((session_ == 0 || in_handler_) && std::any_of(next, active_.end(), needs)) continue_later();
  // Those that were not reached go first next time.
  if (next != active_.begin()) active_.splice(active_.begin(), active_, next, active_.end());
  return moved;
}

Polled Progress::poll() noexcept {
  assert(lane_.held());
  ++polls_;
  if (session_ == 0 || !sockets_.empty() || poller_->any_marked()) prepare_poll();
  return pass() ? Polled::Moving : Polled::Drained;
}

[[gnu::noinline]] void Progress::prepare_poll() noexcept {
  if (session_ == 0 && polls_ - polls_at_session_end_ >= kPollsThatBeginASession &&
      poller_number_ != PollerTable::kSpare) {
    poller_->session = session_ = last_session_ = last_session_ % UINT32_MAX + 1;
    publish_processor();
    log(Log::Poller, "a consumer has begun to poll");
  }
  if (poller_->any_marked()) find_marked_rings();
  if (sockets_.empty()) return;
  last_socket_poll_ = Clock::now();
  find_ready_sockets();
}

// From here on every ring must be parked or on its way to the event thread, which is what a pass outside a
// session sees to.
void Progress::end_session() noexcept {
  polls_at_session_end_ = polls_;
  if (session_ != 0) {
    poller_->session = session_ = 0;
    log(Log::Poller, "the event thread takes over from a consumer that polled");
  }
  if (poller_->any_marked()) find_marked_rings();
  pass();
}

// For handlers. One that runs on a consumer's thread shows that the consumer is still calling.
bool Progress::serve() noexcept {
  in_handler_ = true;
  on_event_thread_ = loop_.on_event_thread();
  if (poller_->any_marked()) find_marked_rings();
  if (!sockets_.empty()) find_ready_sockets();
  const bool moved = pass();
  // A consumer whose polls have been taking frames was probably only slow, or has been interrupted by us.
  if (moved && on_event_thread_ && !(std::exchange(polls_moved_, false) && session_ != 0)) {
    polls_at_session_end_ = polls_;
    if (session_ != 0) end_session();
  }
  in_handler_ = on_event_thread_ = false;
  return moved;
}

// There is work left that nothing will announce. During a session the consumer's polls will probably do it,
// and an event thread that came at once would only get in their way.
[[gnu::noinline]] void Progress::continue_later() noexcept {
  if (session_ != 0 && (in_handler_ || tick_.running())) return need_tick();
  if (continuation_.running()) return;
  polls_at_continuing_ = polls_;
  continuation_.start({});
}

void Progress::continue_now() noexcept {
  if (session_ != 0 && polls_ != polls_at_continuing_) return need_tick();
  polls_moved_ = false;
  serve();
}

void Progress::need_tick() noexcept {
  tick_needed_ = true;
  if (tick_.running()) return;
  polls_at_tick_ = polls_;
  tick_.repeat(kTick);
}

void Progress::tick() noexcept {
  const Clock::time_point now = Clock::now();
  // After a tick that was held up, the next comes too soon to judge anyone by.
  if (now - last_tick_ < kTick / 2) return;
  last_tick_ = now;
  const bool silent = loop_.on_event_thread() &&
                      (sockets_.empty() ? polls_ == polls_at_tick_ : now - last_socket_poll_ > kSilentPoller);
  tick_needed_ = false;

  in_handler_ = true;
  uint32_t bytes = 0;
  for (auto next = active_.begin(); next != active_.end();) {
    Member& member = *next++;
    if (!member.running()) continue;
    const bool visit_due = member.ring_ != nullptr ? tick_ring(member) : tick_socket(member);
    // Like a pass it moves one batch. Passes will come for those that have work, or that wait for room.
    const bool left_to_passes = bytes >= Transport::kBatchBytes &&
                                (has_work(member) || (member.tcp_ != nullptr && member.tcp_->blocked()));
    if (visit_due && !left_to_passes) {
      const uint32_t before = member.transport_.bytes_handled();
      visit(member);
      bytes += member.transport_.bytes_handled() - before;
    }
    if (member.ring_ != nullptr && member.stream_.formed()) need_tick();
    // The consumer's polls may be busy with it, or may have stopped since.
    if (member.running() && has_work(member)) need_tick();
  }
  in_handler_ = false;

  const bool streaming = socket_stream_.formed();
  // A consumer in a burst of posts will poll again, but until it does the input is ours to take.
  const bool posting = now - last_socket_post_ < kSilentPoller;
  const bool unserved = !streaming && !sockets_.empty() && !sockets_.watched();
  if (silent) polls_moved_ = posting;
  if ((silent || unserved) && serve() && streaming && !posting) socket_stream_.refute();
  if (socket_stream_.formed() && (!silent || posting) && now - last_socket_traffic_ < kStreamGap) {
    socket_stream_.reward();
    need_tick();
  } else if (streaming || unserved) {
    watch_sockets();
  }
  polls_at_tick_ = polls_;
  if (!tick_needed_) tick_.stop();
}

void Progress::set_armed(Queue& queue, bool armed) noexcept {
  assert(lane_.held());
  if (queue.armed != armed) armed_ += armed ? 1 : -1;
  queue.armed = armed;
  if (!armed) return;
  poller_->processor.store(0, std::memory_order_relaxed);
  watch_sockets();
  end_session();
}

// The same short way stands twice, so that the copy for frames that fit in a slot stays small.
void Progress::post(Member& member, const PlainRequest& request) noexcept {
  assert(lane_.held());
  if (request.length > Ring::kSlotPayload || !post_to_ring(member, request)) post_slow(member, request);
}

[[gnu::noinline, gnu::flatten]] void Progress::post_slow(Member& member, PlainRequest request) noexcept {
  if (request.length > Ring::kSlotPayload && post_to_ring(member, request)) return;
  member.transport_.requester().add(request);
  posted(member);
}

[[gnu::noinline]] void Progress::posted(Member& member) noexcept {
  assert(lane_.held());
  if (!member.running()) return;
  activate(member);
  member.ring_ != nullptr ? posted_to_ring(member) : posted_to_socket(member);
}

[[gnu::noinline]] void Progress::receive_posted(Member& member) noexcept {
  assert(lane_.held());
  if (!member.running()) return;
  member.transport_.receive_posted();
  activate(member);
  visit(member);
}

void Progress::fetch_acknowledgements(Member& member) noexcept {
  Transport& transport = member.transport_;
  if (!transport.unasked()) return;
  if (member.ring_ != nullptr) {
    collect_from_ring(member);
    report(member);
  } else {
    transport.ask();
    leave_socket(member);
  }
}

Clock::duration Progress::spin_time() const noexcept {
  return sockets_.empty() ? kRingSpinTime : kSocketSpinTime;
}

}  // namespace dapl::soft
