#include "soft/shm/copier.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "soft/protocol/segments.h"

namespace dapl::soft {
namespace {

// `process` tells a forked child that the number it inherited is not its own.
pid_t current_thread(pid_t process) {
  thread_local pid_t known_process = 0;
  thread_local pid_t thread = 0;
  if (std::exchange(known_process, process) != process) thread = static_cast<pid_t>(syscall(SYS_gettid));
  return thread;
}

iovec range_at(uint64_t address, size_t size) { return {reinterpret_cast<void*>(address), size}; }

template <class T>
bool read_from(pid_t process, uint64_t address, T& value) {
  const iovec local{&value, sizeof value};
  const iovec remote = range_at(address, sizeof value);
  return process_vm_readv(process, &local, 1, &remote, 1, 0) == sizeof value;
}

}  // namespace

uint64_t own_pid_namespace() {
  std::array<char, 16> self{};
  struct stat status {};
  const bool visible = readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
                       std::strtol(self.data(), nullptr, 10) == getpid();
  return visible && stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

Copier::Copier(Gate& gate, const Descriptor& socket, pid_t target, const CopyOffer& offer)
    : gate_(gate), socket_(socket), self_(getpid()), target_(target), offer_(offer) {}

int Copier::probe() const noexcept {
  uint64_t value = 0;
  errno = EFAULT;
  if (!read_from(target_, offer_.probe_address, value)) return errno;
  if (value != offer_.probe_value) return ESRCH;
  const iovec local{&value, sizeof value};
  const iovec remote = range_at(offer_.probe_address, sizeof value);
  return process_vm_writev(target_, &local, 1, &remote, 1, 0) == sizeof value ? 0 : errno;
}

// Process numbers are reused, and exec keeps one.
bool Copier::target_lives() const noexcept {
  pollfd socket{.fd = socket_.get(), .events = POLLRDHUP};
  timespec no_wait{};
  return syscall(SYS_ppoll, &socket, 1, &no_wait, nullptr, 0) == 0;
}

const KeyEntry* Copier::entry_for(uint32_t key) noexcept {
  if (const uint64_t now = gate_.revocations; std::exchange(revocations_, now) != now) entries_ = {};
  KeyEntry& entry = entries_[key % entries_.size()];
  const uint64_t address = offer_.key_table + key % KeyTable::kSlots * sizeof entry;
  if (entry.key != key && !read_from(target_, address, entry)) entry = {};
  return entry.region == 0 ? &entry : nullptr;
}

// The kernel copies the remote ranges one after the other, which puts the tail last in either direction.
bool Copier::transfer(const DirectCopy& step) noexcept {
  const uint64_t start = step.remote.virtual_address + step.offset;
  const bool has_tail = step.offset + step.size == step.remote.segment_length && step.size > kTailSize;
  const size_t body = has_tail ? step.size - kTailSize : step.size;
  gate_.remote = {range_at(start, body), range_at(start + body, kTailSize)};
  gate_.copies.store(gate_.copies.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  gate_.thread = current_thread(self_);

  long copied = 0;
  if (gate_.revocations == revocations_ && gate_.closed == 0) {
    copied = syscall(step.is_write() ? SYS_process_vm_writev : SYS_process_vm_readv, target_,
                     step.local.data(), step.local.size(), gate_.remote.data(), has_tail ? 2UL : 1UL, 0UL);
  }
  gate_.thread.store(0, std::memory_order_release);
  if (copied < 0 && (errno == EPERM || errno == ENOSYS)) refused_ = true;
  return copied == static_cast<long>(step.size);
}

bool Copier::copy(const DirectCopy& step) noexcept {
  if (refused_) return false;
  const KeyEntry* entry = entry_for(step.remote.lmr_context);

  return entry != nullptr && entry->grants(step.remote, offer_.zone, step.right) && target_lives() &&
         transfer(step);
}

}  // namespace dapl::soft
