#include "soft/shm/cross_process_reader.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

size_t size_of(Pieces pieces) {
  size_t size = 0;
  for (const iovec& piece : pieces) size += piece.iov_len;
  return size;
}

// A process of 32 bits cannot name all the memory of a peer of 64.
bool addressable(uint64_t start, uint64_t size) { return size <= UINTPTR_MAX && start <= UINTPTR_MAX - size; }

}  // namespace

iovec CrossProcessReader::entry_place(uint32_t key) const noexcept {
  return {reinterpret_cast<KeyEntry*>(invitation_.key_table) + key % KeyTable::kSlots, sizeof(KeyEntry)};
}

bool CrossProcessReader::copy(Pieces local, Pieces remote) noexcept {
  const long copied =
      syscall(SYS_process_vm_readv, target_, local.data(), local.size(), remote.data(), remote.size(), 0UL);
  if (copied < 0 && (errno == EPERM || errno == ENOSYS)) refused_ = true;
  return copied == static_cast<long>(size_of(local));
}

bool CrossProcessReader::probe() noexcept {
  KeyEntry entry{};
  return addressable(invitation_.key_table, KeyTable::kSlots * sizeof entry) &&
         copy(std::array{iovec{&entry, sizeof entry}}, std::array{entry_place(0)});
}

bool CrossProcessReader::read(const DAT_LMR_TRIPLET& source, uint32_t offset, Pieces local) noexcept {
  KeyEntry entry{};
  const iovec entry_room{&entry, sizeof entry};
  // A window has further rules, which are left to the target.
  const auto permitted = [&] {
    return entry.region == 0 && entry.grants(source, invitation_.zone, DAT_MEM_PRIV_REMOTE_READ_FLAG) &&
           closed_ == 0;
  };
  if (refused_ || !addressable(source.virtual_address, source.segment_length) ||
      !copy({&entry_room, 1}, std::array{entry_place(source.lmr_context)}) || !permitted())
    return false;

  std::array<iovec, kMaxSegments + 2> rooms;
  *std::copy(local.begin(), local.end(), rooms.begin()) = entry_room;
  const iovec data{reinterpret_cast<void*>(source.virtual_address + offset), size_of(local)};
  return copy({rooms.data(), local.size() + 1}, std::array{data, entry_place(source.lmr_context)}) &&
         permitted();
}

}  // namespace dapl::soft
