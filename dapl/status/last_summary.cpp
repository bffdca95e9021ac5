#include "dapl/status/last_summary.h"

#include <cstdlib>

#include "dapl/adapter/adapter.h"
#include "dapl/base/cancellation.h"
#include "dapl/base/log.h"
#include "dapl/base/process_state.h"
#include "dapl/status/inspector.h"
#include "dapl/status/summary.h"

namespace dapl {
namespace {

// A program may exit from a signal handler that has interrupted one of our calls, so a lock may never come
// free. What it guards is then left out.
constexpr std::chrono::milliseconds kPatienceWithLocks{200};

std::unique_lock<Lock> lock_by(const Lane& lane, Clock::time_point deadline) {
  std::unique_lock hold(*lane.lock(), std::try_to_lock);
  while (!hold && Clock::now() < deadline && !hold.try_lock()) sched_yield();
  return hold;
}

struct AdaptersToSummarise {
  void forget_parent() { handles.clear(); }

  std::vector<DAT_IA_HANDLE> handles;
  bool exit_handled = false;
};

bool is_open(DAT_IA_HANDLE handle) { return Slot::live_tag(handle) == Slot::tag_of(Adapter::kType); }

void summarise_open_adapters() noexcept {
  const NoCancellation no_cancellation;
  const std::vector<DAT_IA_HANDLE> handles = std::move(ProcessState<AdaptersToSummarise>()->handles);
  for (const DAT_IA_HANDLE handle : handles) {
    const Slot& slot = *static_cast<const Slot*>(handle);
    const std::unique_lock hold = lock_by(slot.control, Clock::now() + kPatienceWithLocks);
    if (hold && is_open(handle) && slot.control.lock() == hold.mutex())
      summarise_now(*static_cast<Adapter*>(slot.object));
  }
}

}  // namespace

void summarise_now(Adapter& adapter) noexcept try {
  const Clock::time_point deadline = Clock::now() + kPatienceWithLocks;
  Inspector inspector(adapter);
  Inspector::Survey survey = inspector.begin();
  for (Inspector::Sighting& sighting : survey.sightings) {
    const Lane& lane = static_cast<const Slot*>(sighting.handle)->lane;
    if (const std::unique_lock hold = lock_by(lane, deadline)) Inspector::look(sighting, lane);
  }
  for (const std::string& line : status::summarise(inspector.conclude(survey), {}))
    log_always("%s", line.c_str());
} catch (const std::exception& error) {
  log_always("%s: no summary: %s", adapter.name(), cause_of(error).data());
}

void summarise_at_exit(const Adapter& adapter) {
  const ProcessState<AdaptersToSummarise> adapters;
  std::erase_if(adapters->handles,
                [&](DAT_IA_HANDLE known) { return known == adapter.handle() || !is_open(known); });
  adapters->handles.push_back(adapter.handle());
  if (!adapters->exit_handled) adapters->exit_handled = std::atexit(summarise_open_adapters) == 0;
}

}  // namespace dapl
