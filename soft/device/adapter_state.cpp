#include "soft/device/adapter_state.h"

#include <strings.h>

#include "dapl/base/settings.h"

namespace dapl::soft {

AdapterState::Entry::Entry(const std::vector<std::string>& words) : device(words.front()) {
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (strcasecmp(word.c_str(), "tcp") == 0) {
      tcp_only = true;
    } else if (strcasecmp(word.c_str(), "anyuser") == 0) {
      any_user = true;
    } else if (i != 1 || word.find_first_not_of("0123456789") != std::string::npos) {
      throw Error(
          failure(DAT_INVALID_PARAMETER),
          R"(unknown parameter "%s"; write "INTERFACE 0" in dat.conf, and after it "tcp" or "anyuser")",
          word.c_str());
    }
  }

  address = local_address(device, &auto_choice);
  const std::string_view moved_to = text_setting("DAPL_SOFT_NETDEV");
  if (moved_to.empty() || !address.is_loopback()) return;
  device = moved_to;
  auto_choice = {};
  try {
    address = local_address(device, &auto_choice);
  } catch (const Error& error) {
    throw Error(error.code(), "DAPL_SOFT_NETDEV takes the place of this entry's interface, and %s",
                error.what());
  }
}

AdapterState::AdapterState(const BackendContext& context)
    : loop(context.loop),
      counters(context.counters),
      entry(context.parameters),
      interface(entry.address),
      silence_limit(setting("DAPL_SOFT_SILENCE_S")),
      reserves_shared_memory(!entry.tcp_only && overcommit_is_strict()) {
  interface.require_up();
  try {
    if (!entry.tcp_only) pollers.emplace(reserves_shared_memory);
  } catch (const Error& error) {
    no_pollers = cause_of(error);
  }
}

}  // namespace dapl::soft
