#include "tools/datinfo/process/snapshot.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <system_error>

namespace datinfo {
namespace {

using dapl::status::Snapshot;
using SteadyClock = std::chrono::steady_clock;

// Far more than any adapter has to say.
constexpr size_t kLongestAnswer = size_t{1} << 30;

template <class Record>
bool take_records(std::string_view& bytes, uint64_t count, std::vector<Record>& records) {
  if (count > bytes.size() / sizeof(Record)) return false;
  records.resize(count);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(records.data()), count * sizeof(Record)));
  return true;
}

// An adapter that is closing may end its answer at any point.
Silence parse_snapshot(std::string_view bytes, Snapshot& snapshot) {
  const size_t size = bytes.copy(reinterpret_cast<char*>(&snapshot.adapter), sizeof snapshot.adapter);
  if (snapshot.adapter.format != dapl::status::kFormat) return Silence::OtherRelease;
  bytes.remove_prefix(size);
  const bool whole = size == sizeof snapshot.adapter &&
                     take_records(bytes, snapshot.adapter.evds, snapshot.evds) &&
                     take_records(bytes, snapshot.adapter.endpoints, snapshot.endpoints);
  return whole ? Silence::None : Silence::Refused;
}

// A connection to one adapter's socket.
class Question {
 public:
  Question(const std::string& name, Answer& answer)
      : name_(name),
        answer_(answer),
        socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
    if (socket_ < 0) throw std::system_error(errno, std::generic_category(), "socket");
  }
  ~Question() { close(socket_); }
  Question(const Question&) = delete;
  Question& operator=(const Question&) = delete;

  int descriptor() const { return socket_; }

  // False if the socket has gone, is another process's, or has a full backlog.
  bool ask(int pid) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length =
        offsetof(sockaddr_un, sun_path) + 1 + name_.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), length) != 0) {
      if (errno == EAGAIN) give_up();
      return false;
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == pid;
  }

  // True once the answer has ended.
  bool read_some() {
    std::array<char, 65536> block;
    const ssize_t size = read(socket_, block.data(), block.size());
    if (size < 0 && errno == EAGAIN) return false;
    if (size > 0 && bytes_.append(block.data(), size).size() < kLongestAnswer) return false;
    Snapshot snapshot;
    const Silence silence = parse_snapshot(bytes_, snapshot);
    if (silence == Silence::None) {
      answer_.adapters[name_] = std::move(snapshot);
    } else if (answer_.silence != Silence::Frozen) {
      answer_.silence = silence;
    }
    answer_.time = SteadyClock::now();
    return true;
  }

  void give_up() { answer_.silence = Silence::Frozen; }

 private:
  const std::string& name_;
  Answer& answer_;
  const int socket_;
  std::string bytes_;
};

void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void read_answers(std::list<Question>& questions, SteadyClock::time_point deadline) {
  std::vector<pollfd> sockets;
  while (!questions.empty()) {
    sockets.clear();
    for (const Question& question : questions) sockets.push_back({question.descriptor(), POLLIN, 0});
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - SteadyClock::now()).count();
    if (poll(sockets.data(), sockets.size(), static_cast<int>(std::max<int64_t>(left, 0))) == 0) break;
    auto question = questions.begin();
    for (const pollfd& polled : sockets)
      question =
          polled.revents != 0 && question->read_some() ? questions.erase(question) : std::next(question);
  }
  for (Question& question : questions) question.give_up();
}

}  // namespace

std::vector<Answer> ask_processes(std::span<const Process> processes, std::chrono::duration<double> timeout) {
  allow_many_descriptors();
  std::vector<Answer> answers(processes.size(), {.silence = Silence::NoSocket});
  std::list<Question> questions;
  for (size_t i = 0; i < processes.size(); ++i) {
    if (processes[i].stopped) {
      answers[i].silence = Silence::Stopped;
      continue;
    }
    for (const std::string& name : processes[i].sockets) {
      if (!questions.emplace_back(name, answers[i]).ask(processes[i].pid)) questions.pop_back();
    }
  }
  read_answers(questions, SteadyClock::now() + std::chrono::duration_cast<SteadyClock::duration>(timeout));

  for (size_t i = 0; i < processes.size(); ++i) {
    Answer& answer = answers[i];
    if (answer.silence == Silence::Frozen) {
      answer.adapters.clear();
      if (is_stopped(processes[i].pid)) answer.silence = Silence::Stopped;
    }
    if (!answer.adapters.empty()) answer.silence = Silence::None;
  }
  return answers;
}

const char* explain(Silence silence) {
  switch (silence) {
    case Silence::Stopped: return "is stopped, so it cannot answer; resume it";
    case Silence::Frozen:
      return "does not answer: it is frozen, or held up in a proxy agent or in a command to the device";
    case Silence::Refused: return "gave no answer; it answers only its own user and root";
    case Silence::OtherRelease:
      return "runs on another release of the library; use the datinfo of that release";
    default: return "has no adapter open, runs with DAPL_STATUS=0, or uses OFA dapl or release 0.1";
  }
}

}  // namespace datinfo
