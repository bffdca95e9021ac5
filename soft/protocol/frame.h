// The operation protocol, the same on both channels: a sequence of frames, each a header and `size` bytes.
//
// A requester keeps each request until the responder has carried it out. Reads and atomics (rd_atomic, as in
// verbs) end with their reply; the others are counted in `acknowledged`, which rides on every frame.
//
// A responder that cannot take a request yet, because it has no receive or no room for earlier replies, sends
// RnrNak (receiver not ready) and discards requests. So input never waits: replies and acknowledgements
// behind the request still pass, and nothing is buffered. When the responder is ready it sends Resume, and
// the requester starts again from the refused request, which it marks kResent.
#pragma once

#include <cstdint>

namespace dapl::soft {

// A change to anything in this file needs a new CmMessage::kVersion.
enum class FrameType : uint8_t {
  // The first frame of a request.
  Send = 1,
  SendWithInvalidate,  // `key`
  Write,               // `address`, `key`
  WriteWithImmediate,  // `address`, `key`, `value`
  Read,                // `address`, `key`; no payload
  FetchAndAdd,         // `address`, `key`; the payload is Operands
  CompareAndSwap,
  // The rest of a request's payload.
  More,
  // From the responder.
  Reply,  // part of the answer to the oldest read or atomic
  Acknowledge,
  RnrNak,
  Resume,      // `value` requests are welcome
  Fault = 15,  // the oldest request failed with status `value`, and the connection is over
};

struct Frame {
  static constexpr uint8_t kResent = 2;
  static constexpr uint8_t kAlone = 4;        // see Transport::transmit()
  static constexpr uint8_t kAckRequest = 16;  // answer with any frame
  static constexpr uint8_t kFinal = 32;       // the sender closes the connection on purpose

  FrameType type;
  uint8_t flags;
  uint16_t reserved;
  uint32_t acknowledged;  // wraps
  uint32_t size;          // of this frame's payload
  uint32_t length;        // of the whole transfer
  uint32_t key;
  uint32_t value;
  uint64_t address;
};
static_assert(sizeof(Frame) == 32);

struct Operands {
  uint64_t operand;  // the addend, or the value to compare with
  uint64_t swap;
};

// Where `acknowledged` starts. It is just below the wrap, so that a fault in wrapping shows in every test and
// not after a week.
inline constexpr uint32_t kFirstCount = 0U - 8;

// A responder keeps this many reads and atomics that it has yet to answer.
inline constexpr uint32_t kMaxRdAtomics = 16;
inline constexpr uint32_t kMaxTransfer = 1U << 31;

constexpr bool is_request(FrameType type) { return type >= FrameType::Send && type <= FrameType::More; }
constexpr bool is_atomic(FrameType type) {
  return type == FrameType::FetchAndAdd || type == FrameType::CompareAndSwap;
}
constexpr bool is_rd_atomic(FrameType type) { return type == FrameType::Read || is_atomic(type); }
constexpr bool is_write(FrameType type) {
  return type == FrameType::Write || type == FrameType::WriteWithImmediate;
}
constexpr bool is_send(FrameType type) {
  return type == FrameType::Send || type == FrameType::SendWithInvalidate;
}
constexpr bool takes_receive(FrameType type) {
  return is_send(type) || type == FrameType::WriteWithImmediate;
}

}  // namespace dapl::soft
