// The handshake, the same on TCP and Unix sockets: Request, then Accept or a refusal, then Ready.
// On a Unix socket Accept brings the sender's PollerTable and the connection's memory, and Ready the other
// table. Request brings nothing, because it may wait long, and the kernel limits each user's descriptors in
// transit.
#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "dapl/base/descriptor.h"
#include "dapl/seam/connection_manager.h"
#include "soft/shm/cross_process_reader.h"

namespace dapl::soft {

// In the sender's byte order, like frames; a host of the other order does not recognise the magic number.
struct Greeting {
  static constexpr uint32_t kMagic = 0x74666f73;
  // Of greetings and frames. Peers must agree on it. What lies in shared memory has a number of its own, in
  // the name of the Unix socket; where that differs, the peers meet over TCP.
  static constexpr uint32_t kVersion = 1;
  // Of additions that a peer may lack. Release 0.1 says 0: see FrameChannel::Traits.
  static constexpr uint32_t kRevision = 1;

  enum class Kind : uint32_t { Request = 1, Accept, Reject, Refuse, Ready };

  // These two keep their places in every version.
  uint32_t magic = kMagic;
  uint32_t version = kVersion;

  Kind kind{};
  uint32_t data_size = 0;
  ReadInvitation invitation{};
  std::array<uint32_t, 6> reserved{};
  Address address;  // the sender's
  uint32_t revision = kRevision;
  std::array<std::byte, kMaxPrivateData> data{};

  static Greeting of(Kind kind, PrivateData data = {});
  PrivateData private_data() const { return {data.data(), data_size}; }
};
static_assert(sizeof(Greeting) == 344);

// Returns 0 or the errno. A greeting always fits the buffer of a new socket.
int send_greeting(const Descriptor& socket, const Greeting& greeting,
                  std::initializer_list<int> files = {}) noexcept;

// Collects one greeting, and never reads beyond it.
class GreetingReader {
 public:
  enum class Result { Incomplete, Complete, Closed, Foreign, OtherVersion };

  // After Complete, the next call starts on a new greeting.
  Result read(const Descriptor& socket);

  const Greeting& greeting() const { return greeting_; }
  std::vector<Descriptor> take_files() { return std::exchange(files_, {}); }

 private:
  Result judge();

  Greeting greeting_;
  size_t size_ = 0;
  std::vector<Descriptor> files_;
};

}  // namespace dapl::soft
