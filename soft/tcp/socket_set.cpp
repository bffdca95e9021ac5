#include "soft/tcp/socket_set.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "dapl/base/error.h"

namespace dapl::soft {
namespace {

Watch::Interest interest_of(uint32_t events) {
  return (events & EPOLLOUT) != 0 ? Watch::Interest::ReadWrite : Watch::Interest::Read;
}

}  // namespace

int SocketSet::control(int operation, Entry& entry) noexcept {
  epoll_event event{.events = entry.events_, .data = {.ptr = &entry}};
  return epoll_ctl(epoll_.get(), operation, entry.socket_, &event);
}

void SocketSet::open_epoll() {
  if (epoll_) return;
  epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  if (!empty() && control(EPOLL_CTL_ADD, entries_.front()) != 0) {
    const int error = errno;
    epoll_.reset();
    throw system_error("epoll_ctl", error);
  }
  watch_.stop();
}

void SocketSet::add(Entry& entry, const Descriptor& socket) {
  entry.socket_ = socket.get();
  entry.events_ = EPOLLIN;
  if (!empty()) {
    open_epoll();
    checked(control(EPOLL_CTL_ADD, entry), "epoll_ctl");
  }
  entries_.push_back(entry);
  ++size_;
}

void SocketSet::absorb(SocketSet& other) {
  if (other.empty()) return;
  open_epoll();
  for (Entry& entry : other.entries_) {
    if (control(EPOLL_CTL_ADD, entry) == 0) continue;
    const int error = errno;
    for (auto added = other.entries_.begin(); &*added != &entry; ++added) control(EPOLL_CTL_DEL, *added);
    if (empty()) epoll_.reset();
    throw system_error("epoll_ctl", error);
  }
  other.watch_.stop();
  entries_.splice(entries_.end(), other.entries_);
  size_ += std::exchange(other.size_, 0);
}

void SocketSet::remove(Entry& entry) noexcept {
  if (epoll_) control(EPOLL_CTL_DEL, entry);
  entry.unlink();
  if (--size_ != 0) return;
  watch_.stop();
  epoll_.reset();
}

void SocketSet::change(Entry& entry, uint32_t events) noexcept {
  entry.events_ = events;
  if (epoll_) {
    control(EPOLL_CTL_MOD, entry);
  } else {
    watch_.change(interest_of(events));
  }
}

bool SocketSet::watch() noexcept try {
  if (watch_.running() || empty()) return true;
  const Entry& only = entries_.front();
  if (epoll_) {
    watch_.start(epoll_.get());
  } else {
    watch_.start(only.socket_, interest_of(only.events_));
  }
  return true;
} catch (const std::exception&) {
  return false;
}

std::span<epoll_event> SocketSet::ready(std::span<epoll_event> room) noexcept {
  const long count = syscall(SYS_epoll_pwait, epoll_.get(), room.data(), room.size(), 0, nullptr, 0);
  return room.first(count > 0 ? count : 0);
}

}  // namespace dapl::soft
