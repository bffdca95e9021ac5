// What this process uses, and where it runs.
#pragma once

#include <cstdint>

namespace datperf {

// Summed over all threads.
struct CpuUse {
  double seconds;
  uint64_t context_switches;
};

CpuUse cpu_use();
uint64_t resident_bytes();
uint64_t open_descriptors();

// Threads started later, a provider's among them, inherit the CPU.
void pin_to_cpu(unsigned cpu);
void raise_descriptor_limit();

}  // namespace datperf
