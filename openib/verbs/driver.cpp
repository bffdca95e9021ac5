#include "openib/verbs/driver.h"

namespace dapl::verbs {
namespace {

// Some drivers report a PCI vendor and some an IEEE one.
enum Vendor : uint32_t {
  kBroadcom = 0x14e4,
  kIntel = 0x8086,
  kMellanox = 0x02c9,
  kMellanoxPci = 0x15b3,
  kOmniPath = 0x1175,
  kPathScale = 0x1fc1,
  kQLogic = 0x1077,
  kSilverStorm = 0x066a,
  kSoftIwarp = 0x626d74,
  kSoftRoce = 0xffffff,
  kSoftRoceBeforeLinux57 = 0,
};

}  // namespace

Driver Driver::of(uint32_t vendor, bool ethernet) {
  constexpr std::chrono::seconds kSureToCome{2};
  constexpr std::chrono::seconds kNeverComes{0};
  constexpr Driver kOnloaded{
      .kernel_calls = KernelCalls::InSends, .moves_data_by_cpu = true, .last_receive_timeout = kSureToCome};
  constexpr Driver kQedr{.kernel_calls = KernelCalls::None, .last_receive_timeout = kNeverComes};
  switch (vendor) {
    case kMellanox:
    case kMellanoxPci: return {.kernel_calls = KernelCalls::None, .last_receive_timeout = kSureToCome};
    case kBroadcom:
      return {.kernel_calls = KernelCalls::None,
              .resizes_completion_queues = false,
              .names_failed_request = false};
    case kIntel:
      return {.resets_queue_pairs = false, .names_failed_request = false, .gathers_inline_data = false};
    case kQLogic: return ethernet ? kQedr : kOnloaded;  // qedr, or qib
    case kOmniPath:
    case kPathScale:
    case kSilverStorm: return kOnloaded;
    case kSoftIwarp:
      return {.kernel_calls = KernelCalls::InSends, .moves_data_by_cpu = true, .soft_iwarp = true};
    case kSoftRoce:
    case kSoftRoceBeforeLinux57:
      return {.kernel_calls = KernelCalls::InSends,
              .moves_data_by_cpu = true,
              .last_receive_timeout = kNeverComes,
              .soft_roce = true};
    default: return {};
  }
}

}  // namespace dapl::verbs
