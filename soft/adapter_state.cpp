#include "soft/adapter_state.h"

#include <strings.h>
#include <unistd.h>

#include "dapl/base/error.h"
#include "dapl/base/settings.h"

namespace dapl::soft {
namespace {

bool forces_tcp(const std::vector<std::string>& parameters) {
  bool tcp = false;
  for (size_t i = 1; i < parameters.size(); ++i) {
    const std::string& word = parameters[i];
    if (strcasecmp(word.c_str(), "tcp") == 0) {
      tcp = true;
    } else if (i != 1 || word.find_first_not_of("0123456789") != std::string::npos) {
      throw Error(failure(DAT_INVALID_PARAMETER),
                  R"(unknown parameter "%s"; write "INTERFACE 0" or "INTERFACE 0 tcp" in dat.conf)",
                  word.c_str());
    }
  }
  return tcp;
}

}  // namespace

AdapterState::AdapterState(const BackendContext& context)
    : loop(context.loop),
      counters(context.counters),
      interface(context.parameters.front()),
      address(local_address(interface)),
      tcp_only(forces_tcp(context.parameters)),
      silence_limit(setting("DAPL_SOFT_SILENCE_S")),
      cross_copy(setting("DAPL_SOFT_CROSS_COPY") != 0) {}

ReadInvitation AdapterState::read_invitation(uint32_t zone) const {
  if (!cross_copy) return {};
  return {reinterpret_cast<uintptr_t>(keys.entries()), static_cast<uint32_t>(getpid()), zone};
}

void AdapterState::revoke(uint32_t key) noexcept {
  if (key == 0) return;
  keys.remove(key);
  keys.await_users();
}

void AdapterState::join(Progress::Member& member, Progress::Queue* requests, Progress::Queue* receives,
                        const Lane& lane) {
  Progress* larger = requests != nullptr ? requests->progress : nullptr;
  Progress* smaller = receives != nullptr && receives->progress != larger ? receives->progress : nullptr;
  if (larger == nullptr || (smaller != nullptr && smaller->size() > larger->size()))
    std::swap(larger, smaller);
  std::unique_ptr<Progress> fresh =
      larger == nullptr ? std::make_unique<Progress>(loop, lane, pollers) : nullptr;
  std::unique_ptr<Progress> emptied;

  const Guard guard(lane);
  if (smaller != nullptr) {
    larger->absorb(*smaller);
    emptied.reset(smaller);
  }
  (fresh ? *fresh : *larger).join(member, requests, receives);
  [[maybe_unused]] const Progress* owned_by_its_members = fresh.release();
}

void AdapterState::leave(Progress::Member& member, const Lane& lane) noexcept {
  std::unique_ptr<Progress> emptied;
  const Guard guard(lane);
  Progress& progress = member.progress();
  progress.leave(member);
  if (progress.size() == 0) emptied.reset(&progress);
}

}  // namespace dapl::soft
