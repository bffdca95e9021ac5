#pragma once

#include "soft/progress.h"
#include "soft/protocol/link.h"

namespace dapl::soft {

// A Link as the core and the scheduler see it.
class SoftQueuePair final : public QueuePair, public Pollable, public StarvedQueuePair {
 public:
  SoftQueuePair(KeyTable& keys, Progress& progress, uint32_t number, const QueuePairSpec& spec,
                QueuePairEvents& events);

  uint32_t zone() const { return link_.accessor().zone; }
  // The end of the channel is reported to `connection`.
  void connect(std::unique_ptr<Channel> channel, ConnectionEvents& connection);

  DAT_RETURN receive(Segments segments) noexcept override;
  DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept override;
  DAT_RETURN post(const Request& request) noexcept override;
  DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept override;
  void halt() noexcept override;

 private:
  bool advance(bool patient) noexcept override;
  bool park() noexcept override;
  void receive_posted() noexcept override;

  bool running() const { return connection_ != nullptr && !link_.failed(); }
  void note_post() noexcept;
  bool expects_answer() noexcept;
  void start_answer_check() noexcept;
  void check_on_answer() noexcept;
  DAT_RETURN posted() noexcept;
  void flush() noexcept;
  void await_receive() noexcept;

  Progress& progress_;
  SharedReceives* shared_;
  Link link_;
  ConnectionEvents* connection_ = nullptr;  // null before connect() and after the end

  // A consumer that has long answered each of the peer's requests with one of its own will do so again. The
  // event thread then lets the acknowledgement ride on that answer, which saves the peer a wake-up.
  uint32_t answers_in_a_row_ = 0;
  uint32_t executed_at_post_ = 0;
  uint32_t executed_at_check_ = 0;
  bool expected_since_check_ = false;
  Timer answer_check_;
};

}  // namespace dapl::soft
