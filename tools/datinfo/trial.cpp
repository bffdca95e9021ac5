#include "tools/datinfo/trial.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <sstream>
#include <system_error>
#include <thread>

#include "dat/conf_parser.h"
#include "tools/datinfo/memory_file.h"

namespace datinfo {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// The section of a child's last fact: its name is the status, and its value the cause.
constexpr char kEnd[] = "end";

std::string encode(const Fact& fact) {
  return fmt::format("{}\t{}\t{}\t{:d}\n", fact.section, dat::printable(fact.name),
                     dat::printable(fact.value), fact.is_text);
}

std::vector<Fact> decode(const std::string& text) {
  std::vector<Fact> facts;
  std::istringstream in(text);
  for (Fact fact; getline(in, fact.section, '\t') && getline(in, fact.name, '\t') &&
                  getline(in, fact.value, '\t') && (in >> fact.is_text).ignore();) {
    std::erase_if(facts,
                  [&](const Fact& old) { return old.section == fact.section && old.name == fact.name; });
    facts.push_back(fact);
  }
  return facts;
}

// The libraries explain a failed open only when asked, and must do so where the parent can read it.
void ask_for_explanations() {
  const char* mask = getenv("DAPL_DBG_TYPE");
  setenv("DAPL_DBG_TYPE", std::to_string(strtoul(mask ? mask : "", nullptr, 0) | 3).c_str(), 1);
  setenv("DAPL_DBG_DEST", "1", 1);
  setenv("DAT_DBG_DEST", "1", 1);
  setenv("DAT_DBG_TYPE", "0", 1);  // The parent reports bad lines itself.
}

class Trial {
 public:
  Trial(const std::string& adapter, const Work& work, Seconds limit)
      : adapter_(adapter), limit_(limit), start_(Clock::now()), child_(fork()) {
    if (child_ < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
    if (child_ == 0) run_child(work);
  }

  Outcome finish() {
    Outcome outcome{.cause = await_child()};
    outcome.facts = decode(facts_.contents());
    if (!outcome.facts.empty() && outcome.facts.back().section == kEnd) {
      outcome.status = std::stoul(outcome.facts.back().name);
      outcome.cause = outcome.facts.back().value;
      outcome.facts.pop_back();
    }
    read_log(outcome);
    return outcome;
  }

 private:
  [[noreturn]] void run_child(const Work& work) const {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    dup2(log_.descriptor(), STDOUT_FILENO);
    dup2(log_.descriptor(), STDERR_FILENO);
    ask_for_explanations();
    Fact end{kEnd, "0"};
    try {
      work(adapter_, [this](const Fact& fact) { facts_.append(encode(fact)); });
    } catch (const Failure& failure) {
      end = {kEnd, std::to_string(failure.status), failure.what()};
    } catch (const std::exception& failure) {
      end.value = failure.what();
    }
    fflush(stdout);
    facts_.append(encode(end));
    _exit(0);
  }

  // Gives the cause that stands if the child did not reach its end.
  std::string await_child() const {
    int status = 0;
    while (waitpid(child_, &status, WNOHANG) == 0) {
      if (Clock::now() - start_ > limit_) {
        kill(child_, SIGKILL);  // Not waited for: a process stuck in a driver cannot die.
        return fmt::format(
            "the provider hung for {:g} s; look for driver errors in dmesg, or raise --timeout",
            limit_.count());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return fmt::format("the provider crashed ({}); reinstall its library, or remove the entry",
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                           : fmt::format("exit status {}", WEXITSTATUS(status)));
  }

  // A library's own explanation is better than the one made from its return code.
  void read_log(Outcome& outcome) const {
    const std::string lead = "cannot open " + adapter_ + ": ";
    std::istringstream in(log_.contents());
    for (std::string line; getline(in, line);) {
      const size_t found = line.find(lead);
      if (found != std::string::npos && outcome.status != DAT_SUCCESS) {
        outcome.cause = dat::printable(line.substr(found + lead.size()));
      } else if (!line.empty()) {
        outcome.log.push_back(dat::printable(line));
      }
    }
  }

  std::string adapter_;
  Seconds limit_;
  MemoryFile facts_;
  MemoryFile log_;
  Clock::time_point start_;
  pid_t child_;
};

}  // namespace

std::string Outcome::value(const std::string& name) const {
  for (const Fact& fact : facts)
    if (fact.name == name) return fact.value;
  return {};
}

std::vector<Outcome> run_trials(const std::vector<std::string>& adapters, const Work& work, Seconds limit) {
  constexpr size_t kAtOnce = 16;
  signal(SIGCHLD, SIG_DFL);  // A caller that ignores it would hide how the children end.
  fflush(nullptr);
  std::vector<Outcome> outcomes;
  std::deque<Trial> running;
  while (outcomes.size() < adapters.size()) {
    const size_t started = outcomes.size() + running.size();
    if (started < adapters.size() && running.size() < kAtOnce) {
      running.emplace_back(adapters[started], work, limit);
    } else {
      outcomes.push_back(running.front().finish());
      running.pop_front();
    }
  }
  return outcomes;
}

}  // namespace datinfo
