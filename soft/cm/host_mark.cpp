#include "soft/cm/host_mark.h"

#include <sys/stat.h>

#include <array>
#include <cstring>
#include <string>

#include "dapl/base/kernel_file.h"

namespace dapl::soft {
namespace {

// Tells a mark from bytes that a program has left uninitialised.
constexpr uint32_t kMarkTag = 0x74736f68;
using TaggedMark = std::array<uint32_t, 2>;
static_assert(sizeof(TaggedMark) == sizeof(sockaddr_in::sin_zero));

}  // namespace

// The hash is FNV-1a, which is the same in programs of 32 and 64 bits.
uint32_t mark_of_this_host() {
  const KernelFile boot("/proc/sys/kernel/random/boot_id");
  struct stat network {};
  if (boot.empty() || stat("/proc/thread-self/ns/net", &network) != 0) return 0;
  uint32_t hash = 2166136261U;
  for (const char letter : std::string(boot.text()) + std::to_string(network.st_ino))
    hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619U;
  return hash;
}

Address with_mark(Address address, uint32_t mark) {
  if (mark == 0 || address.family() != AF_INET || !address.is_loopback()) return address;
  const TaggedMark tagged{kMarkTag, mark};
  std::memcpy(address.v4.sin_zero, tagged.data(), sizeof tagged);
  return address;
}

uint32_t mark_of(const sockaddr& address) {
  if (address.sa_family != AF_INET) return 0;
  TaggedMark tagged{};
  std::memcpy(tagged.data(), reinterpret_cast<const char*>(&address) + offsetof(sockaddr_in, sin_zero),
              sizeof tagged);
  return tagged[0] == kMarkTag ? tagged[1] : 0;
}

}  // namespace dapl::soft
