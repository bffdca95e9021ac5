// A peer that writes what it likes into the memory of a connection.
//
// The script is as for the frame fuzzer, with one more kind of step: a word stored anywhere in the part of
// the memory that is not payload.
#include "soft/shm/ring_channel.h"
#include "test/soft/fuzz/victim.h"

namespace soft_fuzz {
namespace {

// All that outlasts one input. The loop is never started.
struct Stage {
  AdapterLock lock;
  Loop loop{lock};
  Progress progress{loop};
  Descriptor no_socket;
  Descriptor file = sealed_memory(sizeof(SharedConnection));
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

void run_rings(Script script) {
  static Stage stage;
  for (const std::span<std::byte> part : stage.controls) std::ranges::fill(part, std::byte{});
  Ring& ring = stage.shared.rings[0];
  std::ranges::fill(std::span(ring.data).first(4096), std::byte{0xa5});

  Victim victim(script.take() % 2 != 0);
  Link& link = victim.link();
  link.attach(std::make_unique<RingChannel>(stage.loop, stage.progress, stage.no_socket,
                                            RingChannel::Role::Passive,
                                            Mapping::shared(stage.file, sizeof(SharedConnection)),
                                            stage.progress.bells().map_peer(stage.progress.bells().file())));
  uint32_t frames = 0;
  while (!script.finished() && !link.failed()) {
    const uint8_t step = script.take() % 4;
    if (step == 0) {
      Ring::Slot& slot = ring.slots[frames % Ring::kSlots];
      slot.frame = victim.take_frame(script);
      slot.payload.fill(std::byte{0xa5});
      slot.mark = ++frames;
    } else if (step == 1) {
      victim.act(script);
    } else if (step == 2) {
      link.advance(script.take<uint16_t>() % 2 == 0);
      link.channel().park();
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
