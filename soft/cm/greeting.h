// The handshake, the same on TCP and Unix sockets: Request, then Accept or a refusal, then Ready.
// On a Unix socket the first two bring the sender's bell page, and Request also the connection's memory.
#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "dapl/base/descriptor.h"
#include "dapl/seam/connection_manager.h"
#include "soft/shm/copier.h"

namespace dapl::soft {

// In the sender's byte order, like frames; a host of the other order does not recognise the magic number.
struct Greeting {
  static constexpr uint32_t kMagic = 0x74666f73;
  // Covers greetings, frames and all that lies in shared memory.
  static constexpr uint32_t kVersion = 1;

  enum class Kind : uint32_t { Request = 1, Accept, Reject, Refuse, Ready };

  // These two keep their places in every version.
  uint32_t magic = kMagic;
  uint32_t version = kVersion;

  Kind kind{};
  uint32_t data_size = 0;
  CopyOffer copy{};
  Address address;  // the sender's
  uint32_t reserved = 0;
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
