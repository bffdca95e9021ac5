#include "soft/memory/objects.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/base/error.h"

namespace dapl::soft {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ and _WRITE, from Linux 5.14
constexpr int kPopulateWrite = 23;

// Refuses what an RDMA device could not pin, which would otherwise crash a later transfer. Protection is
// tried at the two ends only, so that registering does not make a large region resident.
void check_accessible(uintptr_t address, size_t length, Privileges privileges) {
  if (length == 0) return;
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  auto* first = reinterpret_cast<std::byte*>(address / page * page);
  auto* last = reinterpret_cast<std::byte*>((address + length - 1) / page * page);
  const bool written = (privileges & (DAT_MEM_PRIV_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)) != 0;
  const int populate = written ? kPopulateWrite : kPopulateRead;
  const auto can_populate = [&](size_t size, std::byte* at) { return madvise(at, size, populate) == 0; };

  const bool mapped = first <= last && (msync(first, last - first + page, MS_ASYNC) == 0 || errno != ENOMEM);
  // A kernel that does not know the advice refuses it even for no bytes.
  if (mapped && ((can_populate(page, first) && can_populate(page, last)) || !can_populate(0, first))) return;
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION),
              "cannot register %zu bytes at %#zx: they are not all mapped and %s", length, address,
              written ? "writable" : "readable");
}

}  // namespace

Region::Region(AdapterState& adapter, uint32_t zone, void* address, size_t length, Privileges privileges)
    : adapter_(adapter) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  check_accessible(start, length, privileges);
  key_ = adapter.keys.add(
      {.address = start, .length = length, .zone = zone, .rights = privileges | KeyTable::kLocalRead});
  if (key_ == 0) throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION));
}

Region::~Region() { adapter_.revoke(key_); }

uint32_t Window::prepare(const Binding& binding, uint32_t queue_pair) noexcept {
  KeyEntry entry{.zone = zone_, .previous = key_};
  if (binding.region != nullptr) {
    entry.address = binding.address;
    entry.length = binding.length;
    entry.region = binding.region->local_key();
    entry.queue_pair = scope_ == WindowScope::Endpoint ? queue_pair : 0;
  }
  const uint32_t key = adapter_.keys.add(entry);
  if (key != 0) key_ = key;
  return key;
}

}  // namespace dapl::soft
