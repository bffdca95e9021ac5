#pragma once

#include "openib_scm/connection.h"

namespace dapl::scm {

class PassiveConnection;

// The listener, which owns a PassiveConnection until its request has arrived. Either call may destroy it.
class RequestEvents {
 public:
  virtual void arrived(PassiveConnection& connection, const handshake::Message& request) noexcept = 0;
  virtual void turned_away(PassiveConnection& connection, handshake::ParseResult result,
                           const handshake::Message& message) noexcept = 0;

 protected:
  ~RequestEvents() = default;
};

// The side that has been asked: it reads the request, waits for the consumer, replies, and reads the
// confirmation.
class PassiveConnection final : public SocketConnection, public IncomingConnection, public ListHook<> {
 public:
  PassiveConnection(const ManagerState& manager, Descriptor socket, const sockaddr_in& local_address,
                    RequestEvents& listener);
  ~PassiveConnection() override;

  const Address& peer() const { return peer_; }
  Clock::time_point since() const { return since_; }

  void read_request() noexcept;

  void accept(const LocalEnd& local, PrivateData data) override;
  void reject(PrivateData data) noexcept override;

 private:
  enum class State : uint8_t { Reading, Deciding, Replied };

  void refuse(handshake::Op op, PrivateData data) noexcept;
  void requester_gone() noexcept;

  void on_socket() noexcept override;
  void on_timer() noexcept override;
  void ready() noexcept override;
  void fail(Ending ending, const char* cause) noexcept override;
  std::string awaited() const override { return "waiting for the requester to confirm"; }

  RequestEvents& listener_;  // only while Reading
  Clock::time_point since_ = Clock::now();
  State state_ = State::Reading;
  uint16_t version_ = 0;         // to answer in
  handshake::MessageData data_;  // of the accept, until it can be sent
};

}  // namespace dapl::scm
