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

  // Sends what can be sent, and any acknowledgement that is owed.
  void flush() noexcept { transmit(true); }
  // Receives and sends. A caller that will soon be back is `patient`, and an acknowledgement may then wait
  // for a frame to ride on. True if anything moved.
  bool advance(bool patient) noexcept;
  // A batch ended with work left that no wake-up will announce.
  bool unfinished() const { return more_output_ || stage_ == Stage::Admission; }

  // Takes in the last acknowledgements, gives ours, and destroys the channel.
  void close() noexcept;

 private:
  enum class Stage : uint8_t { Header, Admission, Request, Reply, Discard };
  enum class Source : uint8_t { Requester, Responder, Acknowledgement };

  bool receive() noexcept;
  bool admit() noexcept;
  bool take_payload() noexcept;
  bool acknowledgement_due(bool moved) noexcept;
  bool transmit(bool acknowledge) noexcept;
  bool write_frame() noexcept;

  Context context_;
  Requester requester_;
  Responder responder_;
  std::unique_ptr<Channel> channel_;

  Frame incoming_{};
  Stage stage_ = Stage::Header;
  uint32_t payload_left_ = 0;

  Frame outgoing_{};
  Source source_ = Source::Acknowledgement;
  size_t written_ = 0;  // of `outgoing_` and its payload; 0 between frames
  bool more_output_ = false;

  // Since the last frame that we sent.
  uint32_t told_ = 0;  // the count it carried
  uint32_t polls_waited_ = 0;
  uint64_t bytes_landed_ = 0;
};

}  // namespace dapl::soft
