// Joins a requester and a responder to a channel: sorts the frames that come, picks those that go, and
// decides when to acknowledge. It knows nothing of threads or sockets.
#pragma once

#include <memory>

#include "soft/protocol/requester.h"
#include "soft/protocol/responder.h"

namespace dapl::soft {

class Link {
 public:
  Link(KeyTable& keys, const Accessor& accessor, QueuePairEvents& events, const QueuePairSpec& spec);

  Requester& requester() { return requester_; }
  Responder& responder() { return responder_; }
  const Accessor& accessor() const { return context_.accessor; }

  void attach(std::unique_ptr<Channel> channel);
  Channel& channel() const { return *channel_; }
  bool attached() const { return channel_ != nullptr; }
  bool failed() const { return context_.failed; }

  // The rest needs a channel. Each call does a bounded batch.

  // Adds a send, and writes it at once if it is small and nothing is ahead of it. If not, flush() is due.
  bool send(Segments segments, uint32_t length, uint32_t flags) noexcept;
  // Sends what can be sent, and any acknowledgement that is owed.
  void flush() noexcept { transmit(true); }
  // Receives and sends. A caller that will soon be back is `patient`, and an acknowledgement may then wait
  // for a frame to ride on. True if anything moved.
  bool advance(bool patient) noexcept;
  bool output_waits() const { return output_waits_; }
  // A batch ended with work left that no wake-up will announce.
  bool unfinished() const { return more_output_ || stage_ == Stage::Admission; }

  // Takes in the last acknowledgements, gives ours, and destroys the channel.
  void close() noexcept;

 private:
  // A stream is acknowledged without waiting for a pause in it, so that the peer's queue keeps moving.
  static constexpr uint32_t kMostRequestsOwed = 16;
  static constexpr uint64_t kMostBytesOwed = 64U << 10;

  enum class Stage : uint8_t { Header, Admission, Request, Reply, Discard };
  enum class Source : uint8_t { Requester, Responder, Acknowledgement };

  bool next_header() noexcept {
    if (!channel_->next(incoming_)) return false;
    stage_ = Stage::Admission;
    return true;
  }
  bool receive() noexcept;
  bool admit() noexcept;
  bool take_payload() noexcept;
  bool acknowledgement_due(bool moved) noexcept;
  bool transmit(bool acknowledge) noexcept;
  bool choose_frame(Requester::Next next, bool owed) noexcept;
  bool write_frame() noexcept;
  void note_sent() noexcept;

  Context context_;
  Requester requester_;
  Responder responder_;
  std::unique_ptr<Channel> channel_;

  Frame incoming_{};
  Stage stage_ = Stage::Header;
  uint32_t payload_left_ = 0;

  Frame outgoing_{};
  Source source_ = Source::Acknowledgement;
  size_t written_ = 0;         // of `outgoing_` and its payload; 0 between frames
  bool output_waits_ = false;  // or may, since a frame has come
  bool more_output_ = false;   // for the next batch

  // Since the last frame that we sent.
  uint32_t told_ = 0;  // the count it carried
  uint32_t polls_waited_ = 0;
  uint64_t bytes_landed_ = 0;
};

inline bool Link::acknowledgement_due(bool moved) noexcept {
  if (!moved) ++polls_waited_;
  return responder_.executed() - told_ >= kMostRequestsOwed || bytes_landed_ >= kMostBytesOwed ||
         polls_waited_ >= channel_->traits().polls_before_acknowledging;
}

inline bool Link::advance(bool patient) noexcept {
  const bool received = (stage_ != Stage::Header || next_header()) && receive();
  const bool acknowledge = told_ != responder_.executed() && (!patient || acknowledgement_due(received));
  const bool sent =
      (output_waits_ || acknowledge || (received && requester_.has_unsent())) && transmit(acknowledge);
  if (received && told_ != responder_.executed()) channel_->bequeath(responder_.executed());
  return sent || received;
}

inline void Link::note_sent() noexcept {
  written_ = 0;
  told_ = outgoing_.acknowledged;
  polls_waited_ = 0;
  bytes_landed_ = 0;
}

inline bool Link::send(Segments segments, uint32_t length, uint32_t flags) noexcept {
  requester_.add_send(segments, length, flags);
  iovec payload;
  if (length > Requester::kMaxInline || output_waits_ || !requester_.compose_at_once(outgoing_, payload))
    return false;
  outgoing_.acknowledged = responder_.executed();
  source_ = Source::Requester;
  written_ = channel_->write(outgoing_, {&payload, 1}, 0);
  if (written_ != sizeof(Frame) + length) return false;
  requester_.sent_at_once();
  note_sent();
  return true;
}

}  // namespace dapl::soft
