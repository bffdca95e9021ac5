#include "soft/cm/greeting.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "dapl/base/error.h"

namespace dapl::soft {
namespace {

constexpr size_t kMaxFiles = 2;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxFiles * sizeof(int))> bytes{};
};

}  // namespace

Greeting Greeting::of(Kind kind, PrivateData data) {
  Greeting greeting{.kind = kind, .data_size = static_cast<uint32_t>(data.size())};
  std::copy(data.begin(), data.end(), greeting.data.begin());
  return greeting;
}

int send_greeting(const Descriptor& socket, const Greeting& greeting,
                  std::initializer_list<int> files) noexcept {
  iovec bytes{const_cast<Greeting*>(&greeting), sizeof greeting};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  ControlBuffer control;
  if (const size_t size = files.size() * sizeof(int); size != 0) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(size);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), files.begin(), size);
  }
  const ssize_t sent = sendmsg(socket.get(), &message, MSG_NOSIGNAL);
  if (sent < 0) return errno;
  return sent == sizeof greeting ? 0 : ENOBUFS;
}

GreetingReader::Result GreetingReader::read(const Descriptor& socket) {
  iovec room{reinterpret_cast<char*>(&greeting_) + size_, sizeof greeting_ - size_};
  ControlBuffer control;
  msghdr message{
      .msg_iov = &room, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  files_.reserve(kMaxFiles);
  const ssize_t count = recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Result::Incomplete;
  if (count <= 0) return Result::Closed;

  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    std::array<int, kMaxFiles> files{};
    const size_t size = header->cmsg_len - CMSG_LEN(0);
    std::memcpy(files.data(), CMSG_DATA(header), size);
    files_.clear();
    for (size_t i = 0; i < size / sizeof(int); ++i) files_.emplace_back(files[i], "recvmsg");
  }
  // The kernel drops the descriptors that this process has no room for.
  if ((message.msg_flags & MSG_CTRUNC) != 0 && files_.size() < kMaxFiles)
    throw system_error("taking the peer's shared memory", EMFILE);
  size_ += count;
  return judge();
}

GreetingReader::Result GreetingReader::judge() {
  if (size_ < offsetof(Greeting, kind)) return Result::Incomplete;
  if (greeting_.magic != Greeting::kMagic) return Result::Foreign;
  if (greeting_.version != Greeting::kVersion) return Result::OtherVersion;
  if (size_ < sizeof greeting_) return Result::Incomplete;
  size_ = 0;
  return greeting_.data_size <= kMaxPrivateData ? Result::Complete : Result::Foreign;
}

}  // namespace dapl::soft
