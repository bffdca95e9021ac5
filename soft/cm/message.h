// The handshake, the same on TCP and Unix sockets: Request, then Accept or a refusal, then Ready.
// On a Unix socket Accept brings the sender's PollerTable and the connection's memory, and Ready the other
// table. Request brings nothing, because it may wait long, and the kernel limits each user's descriptors in
// transit. If either end cannot set up rings, the frames follow on the socket, as they do on TCP.
#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "dapl/base/descriptor.h"
#include "dapl/base/identity.h"
#include "dapl/seam/connection_manager.h"

namespace dapl::soft {

// In the sender's byte order, like frames; a host of the other order does not recognise the magic number.
struct CmMessage {
  static constexpr uint32_t kMagic = 0x74666f73;
  // Of these messages, of frames, and of what lies in shared memory. Peers must agree on it.
  static constexpr uint32_t kVersion = 2;

  enum class Kind : uint32_t {
    Request = 1,
    Accept,
    Reject,
    Refuse,  // the versions differ
    Ready,
    WrongUser,  // the listener serves only its own user
    UseTcp,     // it shares memory only with its own user
  };

  // These two keep their places in every version.
  uint32_t magic = kMagic;
  uint32_t version = kVersion;

  Kind kind{};
  uint32_t data_size = 0;
  uint32_t rings = 0;  // not 0 in an Accept or a Ready whose sender has set them up
  // The sender's, in a Request or an Accept.
  Address address;
  ProcessIdentity process;
  std::array<std::byte, kMaxPrivateData> data{};

  static CmMessage of(Kind kind, PrivateData data = {});
  PrivateData private_data() const { return {data.data(), data_size}; }
};
static_assert(sizeof(CmMessage) == 376);

// Returns 0 or the errno. A message always fits the buffer of a new socket.
int send_message(const Descriptor& socket, const CmMessage& message,
                 std::initializer_list<int> files = {}) noexcept;

// Collects one message, and never reads beyond it.
class CmMessageReader {
 public:
  enum class Result { Incomplete, Complete, Closed, Failed, Foreign, OtherVersion };

  // After Complete, the next call starts on a new message.
  Result read(const Descriptor& socket);

  const CmMessage& message() const { return message_; }
  int error() const { return error_; }  // the errno behind Failed
  std::vector<Descriptor> take_files() { return std::exchange(files_, {}); }

 private:
  Result classify();

  CmMessage message_;
  size_t size_ = 0;
  int error_ = 0;
  std::vector<Descriptor> files_;
};

}  // namespace dapl::soft
