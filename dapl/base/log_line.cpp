#include "dapl/base/log_line.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "dapl/base/cancellation.h"
#include "dapl/base/clock.h"
#include "dapl/base/write_signals.h"

namespace dapl {
namespace {

constexpr std::chrono::seconds kLongestWaitForReader{1};

std::atomic<uint32_t> dropped_lines{0};

// Shorter than PIPE_BUF, so that the lines of many ranks do not interleave.
class LineBuffer {
 public:
  explicit LineBuffer(const LogLine& line) {
    using namespace std::chrono;
    const sys_days day = floor<days>(line.time);
    const year_month_day date(day);
    const auto ms = static_cast<int>(duration_cast<milliseconds>(line.time - day).count());
    size_ = std::snprintf(bytes_.data(), bytes_.size(), "dapl[%d]: %d-%02u-%02uT%02d:%02d:%02d.%03dZ ",
                          getpid(), static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                          static_cast<unsigned>(date.day()), ms / 3600000, ms / 60000 % 60, ms / 1000 % 60,
                          ms % 1000);
    utsname names{};
    uname(&names);
    append(names.nodename);
    std::array<char, 24> rank{};
    if (line.rank >= 0) std::snprintf(rank.data(), rank.size(), " rank %d", line.rank);
    append(rank.data());
    append(": ");
    append(line.text);
    bytes_[size_++] = '\n';
  }

  std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  void append(std::string_view text) {
    constexpr size_t kRoomForEscapeAndNewline = 5;
    for (const char c : text) {
      if (size_ + kRoomForEscapeAndNewline > bytes_.size()) return;
      const auto byte = static_cast<unsigned char>(c);
      if (byte >= ' ' && byte != 0x7f) {
        bytes_[size_++] = c;
      } else {
        size_ += std::snprintf(&bytes_[size_], kRoomForEscapeAndNewline, "\\x%02x", byte);
      }
    }
  }

  std::array<char, 1280> bytes_;
  size_t size_;
};

// Another rank can take the room that poll has just reported. The program shares the flags of standard error,
// so a pipe is opened anew to get O_NONBLOCK.
ssize_t write_without_blocking(std::string_view text) {
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0) return -1;
  if (S_ISSOCK(file.st_mode)) return send(STDERR_FILENO, text.data(), text.size(), MSG_DONTWAIT);
  const int pipe = S_ISFIFO(file.st_mode) && (fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY
                       ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC)
                       : -1;
  const ssize_t written = write(pipe >= 0 ? pipe : STDERR_FILENO, text.data(), text.size());
  const int error = errno;
  if (pipe >= 0) close(pipe);
  errno = error;
  return written;
}

// False if there was no room in time.
bool write_by(std::string_view text, Clock::time_point deadline) {
  while (!text.empty()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd stream{.fd = STDERR_FILENO, .events = POLLOUT};
    const int ready = poll(&stream, 1, static_cast<int>(std::max<int64_t>(left, 0)));
    if (ready == 0) return false;
    if (ready < 0 && errno == EINTR) continue;
    const ssize_t written = write_without_blocking(text);
    if (written > 0) {
      text.remove_prefix(written);
    } else if (left <= 0 || (errno != EAGAIN && errno != EINTR)) {
      return errno != EAGAIN;
    }
  }
  return true;
}

void write_to_standard_error(const LogLine& line, std::string_view text) {
  const NoWriteSignals no_signals;
  if (const uint32_t dropped = dropped_lines.exchange(0); dropped != 0) {
    std::array<char, 80> note;
    std::snprintf(note.data(), note.size(), "standard error was full; lines lost: %u", dropped);
    if (!write_by(LineBuffer({note.data(), line.rank, line.priority}).text(), Clock::now())) {
      dropped_lines += dropped + 1;
      return;
    }
  }
  if (!write_by(text, Clock::now() + kLongestWaitForReader)) ++dropped_lines;
}

}  // namespace

void write_log_line(const LogLine& line, uint32_t destinations) noexcept {
  const NoCancellation no_cancellation;
  const int saved_errno = errno;
  const LineBuffer buffer(line);
  const std::string_view text = buffer.text();
  if ((destinations & kLogToSyslog) != 0)
    syslog(LOG_USER | line.priority, "%.*s", static_cast<int>(text.size() - 1), text.data());
  if ((destinations & kLogToStandardError) != 0) write_to_standard_error(line, text);
  errno = saved_errno;
}

}  // namespace dapl
