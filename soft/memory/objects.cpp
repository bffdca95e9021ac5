#include "soft/memory/objects.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "dapl/base/error.h"

namespace dapl::soft {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ and _WRITE, from Linux 5.14
constexpr int kPopulateWrite = 23;
// Trying this many bytes takes about as long as reading a list of some thousand mappings, so either way the
// cost stays in proportion to the region. A larger one must not be made resident.
constexpr size_t kLargestPopulated = 4U << 20;

// True also if there is no /proc to ask.
bool mappings_allow(uintptr_t first, uintptr_t last, bool written) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"), std::fclose);
  uintptr_t start = 0;
  uintptr_t end = 0;
  std::array<char, 5> rights{};
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
  while (maps &&
         std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &start, &end, rights.data()) == 3 &&
         start <= last) {
    if (end > first && (written ? rights[1] != 'w' : rights[0] != 'r')) return false;
  }
  return true;
}

// Refuses what an RDMA device could not pin, which would otherwise crash a later transfer.
void check_accessible(uintptr_t address, size_t length, Privileges privileges) {
  if (length == 0) return;
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t first = address / page * page;
  const uintptr_t last = (address + length - 1) / page * page;
  const size_t size = last - first + page;
  const bool written = (privileges & (DAT_MEM_PRIV_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)) != 0;
  const auto populate = [written](uintptr_t at, size_t bytes) {
    return madvise(reinterpret_cast<void*>(at), bytes, written ? kPopulateWrite : kPopulateRead) == 0;
  };

  const bool mapped =
      first <= last && (msync(reinterpret_cast<void*>(first), size, MS_ASYNC) == 0 || errno != ENOMEM);
  // A kernel that does not know the advice refuses it even for no bytes.
  const bool can_populate = populate(first, 0);
  if (mapped && can_populate && size <= kLargestPopulated) {
    if (populate(first, size)) return;
  } else if (mapped && mappings_allow(first, last, written) && (!can_populate || populate(last, page))) {
    return;  // the last page is the one that may lie beyond the end of a file
  }
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION),
              "cannot register %zu bytes at %#zx: they are not all mapped and %s", length, address,
              written ? "writable" : "readable");
}

}  // namespace

Region::Region(KeyTable& keys, uint32_t zone, void* address, size_t length, Privileges privileges)
    : keys_(keys) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  check_accessible(start, length, privileges);
  key_ = keys.add(
      {.address = start, .length = length, .zone = zone, .rights = privileges | KeyTable::kLocalRead});
  if (key_ == 0) throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION));
}

Region::~Region() { keys_.revoke(key_); }

uint32_t Window::prepare(const Binding& binding, uint32_t queue_pair) noexcept {
  KeyEntry entry{.zone = zone_, .previous = key_};
  if (binding.region != nullptr) {
    entry.address = binding.address;
    entry.length = binding.length;
    entry.region = binding.region->local_key();
    entry.queue_pair = scope_ == WindowScope::Endpoint ? queue_pair : 0;
  }
  const uint32_t key = keys_.add(entry);
  if (key != 0) key_ = key;
  return key;
}

}  // namespace dapl::soft
