// Measures what this machine allows any library, between two pinned processes, and prints it as JSON.
//
//   machine-limits CPU CPU
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "tools/datperf/error.h"
#include "tools/datperf/patience.h"
#include "tools/datperf/process.h"

namespace {

using datperf::Clock;
using datperf::throw_errno;

constexpr size_t kLarge = 1 << 20;
constexpr size_t kBatches = 101;

// Times batches, because one repetition may be quicker than the clock.
template <typename Work>
double median_us(int batch, Work work) {
  std::vector<double> times(kBatches);
  for (double& time : times) {
    const auto start = Clock::now();
    for (int i = 0; i < batch; ++i) work();
    time = datperf::seconds_since(start) * 1e6 / batch;
  }
  std::nth_element(times.begin(), times.begin() + kBatches / 2, times.end());
  return times[kBatches / 2];
}

// A child process that repeats `work` on its own CPU for as long as this object lives.
class Partner {
 public:
  template <typename Work>
  Partner(unsigned cpu, Work work) : pid_(fork()) {
    if (pid_ < 0) throw_errno("fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    datperf::pin_to_cpu(cpu);
    for (;;) work();
  }
  Partner(const Partner&) = delete;
  ~Partner() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_;
};

double cache_line_us(unsigned cpu) {
  struct Lines {
    alignas(128) std::atomic<uint64_t> out;
    alignas(128) std::atomic<uint64_t> back;
  };
  void* const memory =
      mmap(nullptr, sizeof(Lines), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_errno("mmap");
  Lines& lines = *new (memory) Lines{};
  uint64_t turn = 0;
  const Partner partner(cpu, [&] {
    while (lines.out.load(std::memory_order_acquire) == turn) continue;
    lines.back.store(++turn, std::memory_order_release);
  });
  const auto round_trip = [&] {
    lines.out.store(++turn, std::memory_order_release);
    while (lines.back.load(std::memory_order_acquire) != turn) continue;
  };
  return median_us(1000, round_trip) / 2;
}

double memcpy_us() {
  std::vector<char> from(kLarge, 1);
  std::vector<char> to(kLarge, 2);
  void* (*volatile copy)(void*, const void*, size_t) = std::memcpy;  // Not to be optimised away.
  return median_us(3, [&] { copy(to.data(), from.data(), kLarge); });
}

class LoopbackPair {
 public:
  LoopbackPair() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends_[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, name, size) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, name, &size) != 0 || connect(ends_[0], name, size) != 0) {
      throw_errno("cannot connect over loopback");
    }
    ends_[1] = accept(listener, nullptr, nullptr);
    close(listener);
    const int on = 1;
    for (const int end : ends_) {
      if (setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) throw_errno("setsockopt");
    }
  }
  LoopbackPair(const LoopbackPair&) = delete;
  ~LoopbackPair() {
    for (const int end : ends_) close(end);
  }

  void send_word(int end) const {
    const uint64_t word = 0;
    if (send(ends_[end], &word, sizeof word, 0) < 0) throw_errno("send");
  }
  void receive_word(int end, int flags) const {
    uint64_t word = 0;
    while (recv(ends_[end], &word, sizeof word, flags) < 0) {
      if (errno != EAGAIN) throw_errno("recv");
    }
  }

 private:
  int ends_[2];
};

double socket_us(unsigned cpu, int receive_flags) {
  const LoopbackPair pair;
  const Partner partner(cpu, [&] {
    pair.receive_word(1, receive_flags);
    pair.send_word(1);
  });
  const auto round_trip = [&] {
    pair.send_word(0);
    pair.receive_word(0, receive_flags);
  };
  return median_us(30, round_trip) / 2;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: machine-limits CPU CPU");
  const unsigned own = std::stoul(argv[1]);
  const unsigned other = std::stoul(argv[2]);
  datperf::pin_to_cpu(own);
  fmt::print(R"({{"cache_line_us": {}, "memcpy_us": {}, "polled_socket_us": {}, )"
             R"("blocking_socket_us": {}, "one_cpu_socket_us": {}}})"
             "\n",
             cache_line_us(other), memcpy_us(), socket_us(other, MSG_DONTWAIT), socket_us(other, 0),
             socket_us(own, 0));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "machine-limits: %s\n", error.what());
  return 1;
}
