// A peer that writes what it likes into the memory of a connection.
//
// The script is as for the frame fuzzer, with one more kind of step: a word stored anywhere in the part of
// the memory that is not payload.
#include "soft/shm/ring_channel.h"
#include "test/soft/fuzz/victim.h"

namespace soft_fuzz {
namespace {

// All that outlasts one input. The loop is never started, and the lane never released, so no timer fires.
struct Stage {
  Loop loop;
  const Lane lane{Lane::Kind::Transfer};
  Lock& held = lane.acquire();
  PollerTable pollers{false};
  Descriptor file = sealed_memory(sizeof(SharedConnection), false);
  Mapping peer_view = Mapping::shared(file, sizeof(SharedConnection));
  SharedConnection& shared = *peer_view.as<SharedConnection>();
  std::array<std::span<std::byte>, 3> controls{
      {{reinterpret_cast<std::byte*>(&shared.sides), sizeof shared.sides},
       {reinterpret_cast<std::byte*>(&shared.rings[0]), offsetof(Ring, data)},
       {reinterpret_cast<std::byte*>(&shared.rings[1]), offsetof(Ring, data)}}};
};

void scribble(Stage& stage, Script& script) {
  const std::span<std::byte> part = stage.controls[script.take() % stage.controls.size()];
  const size_t offset = script.take<uint16_t>() * sizeof(uint32_t) % part.size();
  const auto word = script.take<uint32_t>();
  std::memcpy(&part[offset], &word, sizeof word);
}

// As RingWriter would, but with any size.
void put(const Frame& frame, Ring::Slot& slot, uint32_t mark) {
  slot.type = frame.type;
  slot.flags = frame.flags;
  slot.size = frame.size == frame.length ? frame.size : Ring::Slot::kInByteRing;
  slot.acknowledged = kFirstCount + frame.acknowledged;
  slot.key = frame.key;
  slot.address = frame.address;
  slot.payload.fill(std::byte{0xa5});
  const Ring::Sizes sizes{frame.size, frame.length, frame.value};
  if (slot.size > Ring::kSlotPayload) std::memcpy(slot.payload.data(), &sizes, sizeof sizes);
  slot.mark = mark;
}

void run_rings(Script script) {
  static Stage stage;
  for (const std::span<std::byte> part : stage.controls) std::ranges::fill(part, std::byte{});
  for (Ring& each : stage.shared.rings) each.prepare();
  Ring& ring = stage.shared.rings[0];
  std::ranges::fill(std::span(ring.data).first(4096), std::byte{0xa5});

  RingChannel channel(stage.loop, stage.lane,
                      {RingChannel::Role::Passive, Mapping::shared(stage.file, sizeof(SharedConnection)),
                       stage.pollers.map_peer(stage.pollers.file())},
                      Descriptor());
  Victim victim(script.take() % 2 != 0);
  Transport& transport = victim.transport();
  transport.attach(channel);
  uint32_t frames = Ring::kStart.slots;
  while (!script.finished() && !transport.failed()) {
    const uint8_t step = script.take() % 4;
    if (step == 0) {
      put(victim.take_frame(script), ring.slots[frames % Ring::kSlots], frames + 1);
      ++frames;
    } else if (step == 1) {
      victim.act(script, [&](const PlainRequest& request) {
        return transport.post_small(channel, request) || transport.post_whole(request);
      });
    } else if (step == 2) {
      const auto choices = script.take<uint16_t>();
      if ((choices & 1) == 0 || !channel.has_frame() || !transport.receive_small(channel)) {
        if (!transport.failed()) victim.visit();
      }
      channel.reader().give_back(transport.input_waits());
      if (!transport.failed()) transport.acknowledged_up_to(channel.writer().read_index());
      if (!transport.failed() && (choices & 2) != 0) transport.request_ack();
    } else {
      scribble(stage, script);
    }
  }
}

}  // namespace
}  // namespace soft_fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  soft_fuzz::run_rings({data, size});
  return 0;
}
