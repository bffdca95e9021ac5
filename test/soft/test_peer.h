#pragma once

#include <optional>
#include <string_view>

#include "soft/cm/message.h"
#include "soft/shm/ring_channel.h"
#include "test/support/pair.h"

namespace soft_test {

enum class Medium { Tcp, Rings };

// An active side that speaks the protocol by hand, so that it can break it. Its counts of acknowledgements
// begin at 0.
class TestPeer {
 public:
  // Opens the socket and says nothing yet.
  TestPeer(Medium medium, const support::Contact& contact);
  // Goes through the handshake with `side`.
  TestPeer(Medium medium, const support::Side& side)
      : TestPeer(medium, side, support::Listener(side.host.ia)) {}

  void send_cm(const dapl::soft::CmMessage& message, std::initializer_list<int> files = {}) const;
  dapl::soft::CmMessageReader::Result receive_message(dapl::soft::CmMessageReader& reader) const;

  // `frame.size` is sent as it is, whatever the payload's.
  void send(dapl::soft::Frame frame, std::string_view payload = {});
  // The next frame, or the next that is a request. Over TCP, last_payload() has what came with it.
  dapl::soft::Frame next_frame();
  dapl::soft::Frame next_request();
  const std::string& last_payload() const { return payload_; }
  // Waits until the other side closes, and gives the status it put on our request.
  DAT_DTO_COMPLETION_STATUS error_status();

  // Over TCP: whether anything has come that next_frame() has not given.
  bool has_input() const;
  // Over TCP, when the other side is in this process: what its kernel keeps back.
  int unsent_bytes_of_other_side() const;

  // The rest is for rings.
  // The acknowledgement that would be found if the other side died now.
  uint32_t published_ack() const { return shared().rings[0].index.acknowledged - dapl::soft::kFirstCount; }
  // The bytes of the connection's memory that the kernel had set aside when it was accepted.
  size_t reserved_bytes() const { return reserved_bytes_; }

 private:
  TestPeer(Medium medium, const support::Side& side, const support::Listener& listener);
  bool receive_bytes(void* to, size_t size) const;
  std::optional<dapl::soft::Frame> next_on_socket();
  dapl::soft::SharedConnection& shared() const { return *memory_->as<dapl::soft::SharedConnection>(); }

  dapl::Descriptor socket_;
  std::optional<dapl::soft::Mapping> memory_;
  size_t reserved_bytes_ = 0;
  std::string payload_;
  dapl::soft::Ring::Position written_ = dapl::soft::Ring::kStart;
  std::optional<dapl::soft::RingReader> reader_;
};

// A socket that listens on a free port of the interface, which it puts in `contact`.
dapl::Descriptor listen_on(const char* interface, support::Contact& contact);
void await_input(const dapl::Descriptor& socket);

}  // namespace soft_test
