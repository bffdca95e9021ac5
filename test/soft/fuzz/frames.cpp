// Frames from a hostile peer, over a channel that delivers and accepts bytes in arbitrary pieces.
//
// The script is a mode byte, then steps. Each step is a byte that picks one of: a frame header; a call by the
// consumer; a pass in which the channel moves so many bytes each way.
#include "test/soft/fuzz/victim.h"

namespace soft_fuzz {
namespace {

class ScriptedChannel final : public Channel, DirectPath {
 public:
  ScriptedChannel()
      : Channel(
            {.max_payload = Requester::kMaxInline, .polls_before_acknowledging = 2, .smallest_offer = 100}) {}

  void start(Pollable& /*owner*/) override {}
  bool park() noexcept override { return true; }
  void write_last(const Frame& /*frame*/) noexcept override {}

  void bequeath(uint32_t /*acknowledged*/) noexcept override {}

  bool next(Frame& frame) noexcept override {
    require(payload_left_ == 0 || shown() != nullptr);
    if (frames.empty()) return false;
    frame = frames.front();
    frames.pop_front();
    payload_left_ = frame.size;
    // A new allocation each time, so that AddressSanitizer guards its end.
    at_hand_ = std::vector(frame.size <= readable ? frame.size : 0, std::byte{0xa5});
    show(at_hand_.data());
    return true;
  }

  DirectPath* direct_path() noexcept override { return this; }

  bool copy(const DirectCopy& step) noexcept override {
    size_t size = 0;
    for (const iovec& piece : step.local) {
      std::memset(piece.iov_base, 0xa5, piece.iov_len);
      size += piece.iov_len;
    }
    require(size == step.size && step.offset + size <= step.remote.segment_length);
    return readable % 4 != 0;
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
    require(bytes.size() == sizeof frame + frame.size && frame.size <= traits().max_payload &&
            from == written_);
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
  std::vector<std::byte> at_hand_;
  size_t written_ = 0;
};

void run_frames(Script script) {
  Victim victim(script.take() % 2 != 0);
  auto owned = std::make_unique<ScriptedChannel>();
  ScriptedChannel& channel = *owned;
  victim.link().attach(std::move(owned));
  while (!script.finished() && !victim.link().failed()) {
    switch (script.take() % 3) {
      case 0: channel.frames.push_back(victim.take_frame(script)); break;
      case 1: victim.act(script); break;
      default:
        channel.readable = script.take();
        channel.writable = script.take();
        victim.link().advance(channel.writable % 2 == 0);
    }
  }
}

}  // namespace
}  // namespace soft_fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  soft_fuzz::run_frames({data, size});
  return 0;
}
