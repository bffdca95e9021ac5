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
  DAT_RETURN posted() noexcept;
  void flush() noexcept;
  void await_receive() noexcept;

  Progress& progress_;
  SharedReceives* shared_;
  Link link_;
  ConnectionEvents* connection_ = nullptr;  // null before connect() and after the end
};

}  // namespace dapl::soft
