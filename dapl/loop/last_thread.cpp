#include "dapl/loop/last_thread.h"

#include <dirent.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "dapl/base/error.h"
#include "dapl/base/kernel_file.h"
#include "dapl/loop/schedule.h"

namespace dapl {
namespace {

constexpr std::chrono::seconds kLookInterval{1};

// A main thread that has exited stays listed, as a zombie. Other providers have event threads too.
bool only_event_threads_live() {
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir("/proc/self/task"), closedir);
  if (!threads) return false;
  const ErrorText own_name = formatted("(%s)", kEventThreadName);
  while (const dirent* const thread = readdir(threads.get())) {
    if (thread->d_name[0] == '.') continue;
    const KernelFile status(formatted("/proc/self/task/%s/stat", thread->d_name).data());
    const std::string_view line = status.text();  // "ID (NAME) STATE ..."
    const bool zombie = !line.empty() && line.substr(line.rfind(')')).starts_with(") Z");
    if (!zombie && line.find(own_name.data()) == line.npos) return false;
  }
  return true;
}

// The threads that have opened an adapter and still live. Each has a value under the key.
std::atomic<int> known_threads = 0;
pthread_key_t thread_key;

void look_for_program_threads() {
  if (known_threads != 0) return;
  // Twice, since a listing can miss a thread that is made by one which then exits.
  // NOLINTNEXTLINE(misc-redundant-expression)
  if (only_event_threads_live() && only_event_threads_live()) std::exit(0);
  call_on_event_thread<look_for_program_threads>(kLookInterval);
}

bool make_thread_key() {
  const auto thread_exits = [](void* /*value*/) {
    if (--known_threads == 0) call_on_event_thread<look_for_program_threads>(kLookInterval);
  };
  const auto in_child = [] { known_threads = pthread_getspecific(thread_key) != nullptr ? 1 : 0; };
  return pthread_key_create(&thread_key, thread_exits) == 0 &&
         pthread_atfork(nullptr, nullptr, in_child) == 0;
}

}  // namespace

void note_program_thread() noexcept {
  static const bool has_key = make_thread_key();
  if (has_key && pthread_getspecific(thread_key) == nullptr &&
      pthread_setspecific(thread_key, &thread_key) == 0)
    ++known_threads;
}

}  // namespace dapl
