// Frames from a hostile peer, over a channel that delivers and accepts bytes in arbitrary pieces.
//
// The script is a mode byte, then steps. Each step is a byte that picks one of: a frame header; a call by the
// consumer; a pass in which the channel moves so many bytes each way.
#include "test/soft/fuzz/victim.h"

namespace soft_fuzz {
namespace {

class ScriptedChannel final : public FrameChannel {
 public:
  ScriptedChannel() : FrameChannel(Requester::kMaxInline) {}

  void begin_closing() noexcept override {}
  void write_final(const Frame& /*frame*/) noexcept override {}

  bool next(Frame& frame) noexcept override {
    require(payload_left_ == 0 || at_hand() != nullptr);
    if (frames.empty()) return false;
    frame = frames.front();
    frames.pop_front();
    payload_left_ = frame.size;
    // A new allocation each time, so that AddressSanitizer guards its end.
    payload_ = std::vector(frame.size <= readable ? frame.size : 0, std::byte{0xa5});
    set_at_hand(payload_.data());
    return true;
  }

  size_t read(std::byte* to, size_t size) noexcept override {
    require(size <= payload_left_);
    size = std::min(size, readable);
    if (to != nullptr) std::memset(to, 0xa5, size);
    readable -= size;
    payload_left_ -= size;
    return size;
  }

  size_t write(const Frame& frame, Pieces payload, size_t from) noexcept override {
    std::string bytes(sizeof frame, '\0');
    for (const iovec& piece : payload) bytes.append(static_cast<const char*>(piece.iov_base), piece.iov_len);
    require(bytes.size() == sizeof frame + frame.size && frame.size <= max_payload() && from == written_);
    const size_t count = std::min(bytes.size() - from, writable);
    writable -= count;
    written_ = (from + count) % bytes.size();
    return from + count;
  }

  std::deque<Frame> frames;
  size_t readable = 0;
  size_t writable = 0;

 private:
  size_t payload_left_ = 0;
  std::vector<std::byte> payload_;
  size_t written_ = 0;
};

void run_frames(Script script) {
  const uint8_t mode = script.take();
  ScriptedChannel channel;
  Victim victim((mode & 1) != 0);
  victim.transport().attach(channel);
  while (!script.finished() && !victim.transport().failed()) {
    switch (script.take() % 3) {
      case 0: channel.frames.push_back(victim.take_frame(script)); break;
      case 1: victim.act(script); break;
      default:
        channel.readable = script.take();
        channel.writable = script.take();
        victim.visit();
    }
  }
}

}  // namespace
}  // namespace soft_fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  soft_fuzz::run_frames({data, size});
  return 0;
}
