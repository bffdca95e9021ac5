#include "soft/cm/message.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace dapl::soft {
namespace {

constexpr size_t kMaxFiles = 2;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxFiles * sizeof(int))> bytes{};
};

}  // namespace

CmMessage CmMessage::of(Kind kind, PrivateData data) {
  CmMessage message{.kind = kind, .data_size = static_cast<uint32_t>(data.size())};
  std::copy(data.begin(), data.end(), message.data.begin());
  return message;
}

int send_message(const Descriptor& socket, const CmMessage& message,
                 std::initializer_list<int> files) noexcept {
  iovec bytes{const_cast<CmMessage*>(&message), sizeof message};
  msghdr packet{.msg_iov = &bytes, .msg_iovlen = 1};
  ControlBuffer control;
  if (const size_t size = files.size() * sizeof(int); size != 0) {
    packet.msg_control = &control;
    packet.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&packet);
    header->cmsg_len = CMSG_LEN(size);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), files.begin(), size);
  }
  const ssize_t sent = sendmsg(socket.get(), &packet, MSG_NOSIGNAL);
  if (sent < 0) return errno;
  return sent == sizeof message ? 0 : ENOBUFS;
}

CmMessageReader::Result CmMessageReader::read(const Descriptor& socket) {
  iovec room{reinterpret_cast<char*>(&message_) + size_, sizeof message_ - size_};
  ControlBuffer control;
  msghdr packet{.msg_iov = &room, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  files_.reserve(kMaxFiles);
  const ssize_t count = recvmsg(socket.get(), &packet, MSG_CMSG_CLOEXEC);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Result::Incomplete;
  if (count == 0 || (count < 0 && errno == ECONNRESET)) return Result::Closed;
  if (count < 0) {
    error_ = errno;
    return Result::Failed;
  }

  const cmsghdr* header = CMSG_FIRSTHDR(&packet);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    std::array<int, kMaxFiles> files{};
    const size_t size = header->cmsg_len - CMSG_LEN(0);
    std::memcpy(files.data(), CMSG_DATA(header), size);
    files_.clear();
    for (size_t i = 0; i < size / sizeof(int); ++i) files_.emplace_back(files[i], "recvmsg");
  }
  size_ += count;
  return classify();
}

CmMessageReader::Result CmMessageReader::classify() {
  if (size_ < offsetof(CmMessage, kind)) return Result::Incomplete;
  if (message_.magic != CmMessage::kMagic) return Result::Foreign;
  if (message_.version != CmMessage::kVersion) return Result::OtherVersion;
  if (size_ < sizeof message_) return Result::Incomplete;
  size_ = 0;
  return message_.data_size <= kMaxPrivateData ? Result::Complete : Result::Foreign;
}

}  // namespace dapl::soft
