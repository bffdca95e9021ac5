#include "soft/adapter.h"

#include <strings.h>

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

Adapter::Adapter(const BackendContext& context)
    : loop(context.loop),
      counters(context.counters),
      interface(context.parameters.front()),
      address(local_address(interface)),
      tcp_only(forces_tcp(context.parameters)),
      silence_limit(setting("DAPL_SOFT_SILENCE_S")),
      pid_namespace(setting("DAPL_SOFT_CROSS_COPY") != 0 ? own_pid_namespace() : 0),
      probe_word(Clock::now().time_since_epoch().count()),
      progress(context.loop) {}

CopyOffer Adapter::copy_offer(uint32_t zone) const {
  if (pid_namespace == 0) return {};
  return {.pid_namespace = pid_namespace,
          .key_table = reinterpret_cast<uintptr_t>(keys.entries()),
          .probe_address = reinterpret_cast<uintptr_t>(&probe_word),
          .probe_value = probe_word,
          .zone = zone};
}

}  // namespace dapl::soft
