#include "openib/verbs/driver.h"

namespace dapl::verbs {
namespace {

// Some drivers report a PCI vendor and some an IEEE one.
enum Vendor : uint32_t {
  kBroadcom = 0x14e4,
  kChelsio = 0x1425,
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
  constexpr Driver kOffloaded{.kernel_calls = KernelCalls::None};
  constexpr Driver kOnloaded{.kernel_calls = KernelCalls::InSends, .moves_data_by_cpu = true};
  switch (vendor) {
    case kMellanox:
    case kMellanoxPci: return kOffloaded;
    case kBroadcom: return {.kernel_calls = KernelCalls::None, .resizes_completion_queues = false};
    case kChelsio: return {.takes_solicited_sends = false, .arms_for_solicited = false};
    case kIntel: return {.resets_queue_pairs = false};
    case kQLogic: return ethernet ? kOffloaded : kOnloaded;  // qedr, or qib
    case kOmniPath:
    case kPathScale:
    case kSilverStorm: return kOnloaded;
    case kSoftIwarp:
      return {.kernel_calls = KernelCalls::InSends,
              .moves_data_by_cpu = true,
              .arms_for_solicited = false,
              .soft_iwarp = true};
    case kSoftRoce:
    case kSoftRoceBeforeLinux57:
      return {.kernel_calls = KernelCalls::InSends, .moves_data_by_cpu = true, .soft_roce = true};
    default: return {};
  }
}

}  // namespace dapl::verbs
