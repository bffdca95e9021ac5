// Data checks are kept out of the timed loops, where they would cost more than the transfers.
#include <fmt/format.h>

#include <algorithm>

#include "tools/datperf/steps.h"

namespace datperf {
namespace {

// Differs between messages, and has no short period within one.
uint8_t pattern(uint64_t message, uint32_t offset) {
  return static_cast<uint8_t>((offset * 0x9E3779B1U >> 24) + message);
}

void fill(const DAT_LMR_TRIPLET& segment, uint64_t message) {
  uint8_t* const bytes = bytes_of(segment);
  for (uint32_t i = 0, size = segment.segment_length; i < size; ++i) bytes[i] = pattern(message, i);
}

void compare(const DAT_LMR_TRIPLET& segment, uint64_t message, Operation operation) {
  const uint8_t* const bytes = bytes_of(segment);
  for (uint32_t i = 0; i < segment.segment_length; ++i) {
    if (bytes[i] == pattern(message, i)) continue;
    throw std::runtime_error(fmt::format("wrong data: byte {} of a {} of {} bytes is {:#04x}, not {:#04x}", i,
                                         name_of(operation), segment.segment_length, bytes[i],
                                         pattern(message, i)));
  }
}

// Messages `first` and up, one in each slot, all in flight together.
void verify_batch(const Side& side, const Step& step, uint64_t first, size_t slots) {
  const bool is_destination = side.is_client() == (step.operation == Operation::Read);
  const bool receives = is_destination && step.operation == Operation::Send;

  for (size_t slot = 0; slot < slots; ++slot) {
    DAT_LMR_TRIPLET into = side.incoming(step.size, slot);
    if (is_destination) {
      fill(into, first + slot + 1);  // Wrong in every byte until the transfer lands.
    } else {
      fill(side.outgoing(step.size, slot), first + slot);
    }
    if (receives) post_receive(side.ep(), into);
  }
  side.barrier();

  if (side.is_client()) {
    for (size_t slot = 0; slot < slots; ++slot) side.request(step.operation, step.size, slot).post();
    for (size_t slot = 0; slot < slots; ++slot) side.await_request();
  }
  if (receives) {
    for (size_t slot = 0; slot < slots; ++slot) side.await_receive(step.size);
  }
  side.barrier();

  if (is_destination) {
    for (size_t slot = 0; slot < slots; ++slot) {
      compare(side.incoming(step.size, slot), first + slot, step.operation);
    }
  }
}

}  // namespace

void verify(const Side& side, const Step& step) {
  for (uint64_t first = 0; first < step.count; first += Side::kSlots) {
    verify_batch(side, step, first, std::min<uint64_t>(Side::kSlots, step.count - first));
  }
  side.barrier();
}

}  // namespace datperf
