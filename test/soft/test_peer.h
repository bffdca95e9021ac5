#pragma once

#include <optional>
#include <string_view>

#include "soft/cm/greeting.h"
#include "soft/shm/ring_channel.h"
#include "test/support/pair.h"

namespace soft_test {

enum class Medium { Tcp, Rings };

// An active side that speaks the protocol by hand, so that it can break it.
class TestPeer {
 public:
  // Opens the socket and says nothing yet.
  TestPeer(Medium medium, const support::Contact& contact);
  // Goes through the handshake with `side`.
  TestPeer(Medium medium, const support::Side& side)
      : TestPeer(medium, side, support::Listener(side.host.ia)) {}

  void greet(const dapl::soft::Greeting& greeting, std::initializer_list<int> files = {}) const;
  dapl::soft::GreetingReader::Result hear_greeting(dapl::soft::GreetingReader& reader) const;

  // `frame.size` is sent as it is, whatever the payload's.
  void send(const dapl::soft::Frame& frame, std::string_view payload = {});
  // The next frame, without its payload.
  dapl::soft::Frame next_frame();
  // Waits until the other side closes, and gives the status it put on our request.
  DAT_DTO_COMPLETION_STATUS verdict();
  // Over rings, the acknowledgement that would be found if the other side died now.
  uint32_t last_word() const { return shared().sides[1].acknowledged; }

 private:
  TestPeer(Medium medium, const support::Side& side, const support::Listener& listener);
  bool receive_bytes(void* to, size_t size) const;
  std::optional<dapl::soft::Frame> next_on_socket() const;
  dapl::soft::SharedConnection& shared() const { return *memory_->as<dapl::soft::SharedConnection>(); }

  dapl::Descriptor socket_;
  std::optional<dapl::soft::Mapping> memory_;
  dapl::soft::Ring::Position written_{};
  std::optional<dapl::soft::RingReader> reader_;
};

// A socket that listens on a free loopback port, which it puts in `contact`.
dapl::Descriptor listen_on_loopback(support::Contact& contact);
void await_input(const dapl::Descriptor& socket);

}  // namespace soft_test
