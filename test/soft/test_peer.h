#pragma once

#include <optional>
#include <string_view>

#include "soft/cm/greeting.h"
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

  void greet(const dapl::soft::Greeting& greeting, std::initializer_list<int> files = {}) const;
  dapl::soft::GreetingReader::Result hear_greeting(dapl::soft::GreetingReader& reader) const;

  // `frame.size` is sent as it is, whatever the payload's.
  void send(dapl::soft::Frame frame, std::string_view payload = {});
  // The next frame, or the next that is a request. Over TCP, last_payload() has what came with it.
  dapl::soft::Frame next_frame();
  dapl::soft::Frame next_request();
  const std::string& last_payload() const { return payload_; }
  // Waits until the other side closes, and gives the status it put on our request.
  DAT_DTO_COMPLETION_STATUS verdict();

  // Over TCP, when the other side is in this process: whether its kernel may keep small frames back.
  bool other_side_batches() const;

  // The rest is for rings.
  // The acknowledgement that would be found if the other side died now.
  uint32_t last_word() const { return shared().rings[0].receipt.acknowledged - dapl::soft::kFirstCount; }
  // Gives back the room of the frames that have been read, or of `all` that have come.
  void take_frames(uint32_t acknowledged, bool all = true);
  void park() const { shared().sides[0].parked = 1; }
  // Since the last call.
  size_t wake_ups() const;
  dapl::soft::Poller& own_poller() const { return *own_table_->as<dapl::soft::Poller>(); }
  dapl::soft::Poller& other_poller() const {
    return other_table_->as<dapl::soft::Poller>()[shared().sides[1].poller];
  }

 private:
  TestPeer(Medium medium, const support::Side& side, const support::Listener& listener);
  bool receive_bytes(void* to, size_t size) const;
  std::optional<dapl::soft::Frame> next_on_socket();
  dapl::soft::SharedConnection& shared() const { return *memory_->as<dapl::soft::SharedConnection>(); }

  dapl::Descriptor socket_;
  std::optional<dapl::soft::Mapping> memory_;
  std::optional<dapl::soft::Mapping> own_table_;
  std::optional<dapl::soft::Mapping> other_table_;
  std::string payload_;
  dapl::soft::Ring::Position written_ = dapl::soft::Ring::kStart;
  std::optional<dapl::soft::RingReader> reader_;
};

// A socket that listens on a free loopback port, which it puts in `contact`.
dapl::Descriptor listen_on_loopback(support::Contact& contact);
void await_input(const dapl::Descriptor& socket);

}  // namespace soft_test
