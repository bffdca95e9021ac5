// Progress, for queue pairs on TCP.
#include "dapl/base/log.h"
#include "soft/progress.h"

namespace dapl::soft {
namespace {

// In a stream, an acknowledgement waits for this many idle polls in the hope of a frame to ride on.
constexpr uint32_t kPollsBeforeAcknowledging = 4;
// A consumer that still polls this long after its last post is waiting for the completions.
constexpr std::chrono::microseconds kWaitBeforeAsking{15};
// A poller looks this often, and for this long after traffic, whether the peer needs its processor.
constexpr uint32_t kPollsPerProcessorCheck = 8;
constexpr uint32_t kPollsBeforeParking = 256;
// Fewer posts in a row may be the parts of one message, which must not wait for a round trip.
constexpr uint32_t kPostsThatBeginABurst = 4;
// A longer request ends a burst: it fills packets by itself.
constexpr uint32_t kLargestBatched = 16U << 10;
// Requests that must wait for the replies before them are taken in further rounds.
constexpr int kRoundsPerVisit = 16;

}  // namespace

void Progress::find_ready_sockets() noexcept {
  sockets_.find_ready([this](SocketSet::Entry& entry) {
    auto& member = static_cast<Member&>(entry);
    member.tcp_->expect_input();
    activate(member);
  });
}

void Progress::watch_sockets() noexcept {
  socket_stream_.interrupt();
  if (!sockets_.watch()) need_tick();
}

void Progress::note_socket_traffic() noexcept {
  const Clock::time_point now = in_handler_ ? Clock::now() : last_socket_poll_;
  const bool close = now - std::exchange(last_socket_traffic_, now) < kStreamGap;
  if (socket_stream_.formed()) return;
  if (armed_ != 0) return socket_stream_.interrupt();
  // An event thread that shares the consumer's processor wins some frames even from a steady poller.
  if (on_event_thread_ || !close) return socket_stream_.doubt();
  if (session_ == 0) return;
  socket_stream_.confirm();
  if (!socket_stream_.formed()) return;
  log(Log::Poller, "the event thread leaves the sockets to a consumer that polls");
  sockets_.stop_watching();
  need_tick();
}

// Whether the kernel may batch the frames that follow this post's. That frame has to go now and go last, so
// that it can ask for the acknowledgement that releases them.
bool Progress::is_in_burst(const Member& member) const noexcept {
  const Transport& transport = member.transport_;
  if (!socket_stream_.formed() || transport.output_due() || transport.requester().refused()) return false;
  // Release 0.1 does not heed that request.
  return member.tcp_->batching() ||
         (member.posts_in_a_row_ >= kPostsThatBeginABurst && !member.tcp_->traits().always_acknowledge);
}

void Progress::posted_to_socket(Member& member) noexcept {
  Transport& transport = member.transport_;
  Requester& requester = transport.requester();
  std::exchange(member.answered_, false) ? member.answers_come_.confirm() : member.answers_come_.interrupt();
  const bool ride_likely = requester.in_flight() != 0 || member.answers_come_.formed();
  member.posts_in_a_row_ = std::min(member.posts_in_a_row_, requester.in_flight()) + 1;
  const bool burst = is_in_burst(member);
  transport.set_asking(armed_ != 0 || requester.full() || !ride_likely || burst);
  const uint32_t bytes = transport.bytes_handled();
  transport.transmit();
  const bool small_and_sent = transport.bytes_handled() - bytes <= kLargestBatched && !transport.has_output();
  if (!small_and_sent) member.posts_in_a_row_ = 0;
  member.tcp_->set_batching(burst && small_and_sent);
  last_socket_post_ = member.last_frame_ = Clock::now();
  member.idle_visits_ = 0;
  // What we now wait for may be behind a request that is being held.
  if (transport.held() != Responder::Obstacle::None && !transport.failed()) {
    visit_socket(member);
  } else {
    leave_socket(member);
  }
}

[[gnu::noinline]] bool Progress::visit_socket(Member& member) noexcept {
  Transport& transport = member.transport_;
  const uint32_t executed = transport.responder().executed();
  const uint32_t bytes = transport.bytes_handled();
  const bool stream_goes_on = socket_stream_.formed() && !in_handler_;
  bool moved = false;
  for (int round = 0; round < kRoundsPerVisit; ++round) {
    const bool received = transport.receive();
    moved |= received;
    if (transport.failed()) return true;
    member.idle_visits_ = received ? 0 : member.idle_visits_ + 1;
    const bool ride_possible = stream_goes_on && member.idle_visits_ < kPollsBeforeAcknowledging;
    if (transport.owes_much() || (transport.acknowledgement_requested() && !ride_possible))
      transport.acknowledge();
    const bool sent = transport.output_due() && transport.transmit();
    moved |= sent;
    if (transport.failed()) return true;
    if (!received) member.posts_in_a_row_ = 0;
    // What a visit sends does not ask for an acknowledgement, and the peer may be waiting for it.
    if (!received || sent || !stream_goes_on) member.tcp_->set_batching(false);
    if (!has_work(member) || transport.bytes_handled() - bytes >= Transport::kBatchBytes) break;
    // The consumer gets to see its messages before one is refused.
    if (transport.input_waits() && transport.responder().executed() != executed &&
        transport.responder().receives_available() == 0 && transport.held() == Responder::Obstacle::None)
      break;
  }

  if (transport.responder().executed() != executed) member.answered_ = on_event_thread_;
  if (moved) {
    polls_moved_ |= !in_handler_;
    note_socket_traffic();
  } else if (!in_handler_ && member.idle_visits_ % kPollsPerProcessorCheck == 0 &&
             member.idle_visits_ < kPollsBeforeParking && member.tcp_->peer_shares_processor()) {
    lane_.yield_after_unlock();
  }
  leave_socket(member);
  return moved;
}

// Ends every post and visit.
void Progress::leave_socket(Member& member) noexcept {
  Transport& transport = member.transport_;
  if (transport.failed()) return;
  if (transport.unasked()) {
    const bool awaited = armed_ != 0 || last_socket_poll_ - member.last_frame_ > kWaitBeforeAsking;
    if (awaited && member.answers_come_.formed()) member.answers_come_.refute();
    if (awaited || (transport.requester().has_unsent() && !transport.output_due())) transport.ask();
    if (member.tcp_->blocked()) transport.transmit();
  }
  if (transport.owes_acknowledgement()) transport.publish();

  const Responder::Obstacle held = transport.held();
  sockets_.set_interest(member, held == Responder::Obstacle::None,
                        member.tcp_->blocked() || transport.output_unfinished());
  if (!socket_stream_.formed() && !sockets_.watched()) watch_sockets();
  const bool owes = transport.owes_acknowledgement() || transport.acknowledgement_requested();
  const bool needs_tick = owes || held == Responder::Obstacle::NoReceive || member.tcp_->batching();
  if (needs_tick) need_tick();

  if (has_work(member)) {
    continue_later();
  } else if (!needs_tick && !transport.unasked() &&
             (session_ == 0 || member.idle_visits_ >= kPollsBeforeParking)) {
    deactivate(member);
  }
  report(member);
}

// Sends the acknowledgement that has found no ride, ends a batch, and refuses a request that has been held
// for a whole tick. True if that needs a visit.
bool Progress::tick_socket(Member& member) noexcept {
  Transport& transport = member.transport_;
  const bool held = transport.held() == Responder::Obstacle::NoReceive;
  const uint32_t position = held ? transport.responder().executed() + 1 : 0;
  if (std::exchange(member.held_at_tick_, position) == position && held) transport.stop_holding();
  if (transport.owes_acknowledgement()) transport.acknowledge();
  return held || member.tcp_->batching() || transport.output_due() || transport.acknowledgement_requested();
}

}  // namespace dapl::soft
