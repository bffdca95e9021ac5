// The work of a trial: what datinfo does with an adapter. All of it throws Failure.
#pragma once

#include <dat2/udat.h>

#include <string>

#include "tools/datinfo/commands.h"
#include "tools/datinfo/trial.h"

namespace datinfo {

// "DAT_INVALID_STATE/DAT_INVALID_STATE_EP_CONNECTED".
std::string status_name(DAT_RETURN status);
void require(DAT_RETURN status, const char* call);

struct Keys {
  DAT_LMR_CONTEXT local = 0;
  DAT_RMR_CONTEXT remote = 0;
};

// An open adapter with one zone. Closing it frees whatever was made on it.
class Adapter {
 public:
  explicit Adapter(const std::string& name);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;
  ~Adapter() { dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

  // The memory must outlive the adapter.
  Keys register_memory(void* start, size_t length, DAT_MEM_PRIV_FLAGS privileges) const;
  // A named attribute of the provider; empty if there is none.
  std::string attribute(const char* name) const;
  bool reports(const char* name) const { return attribute(name) == "TRUE"; }
  bool is_software() const { return attribute("DAT_IB_PROVIDER_NAME") == "SOFT"; }

  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
};

// Opens the adapter, notes its attributes, and registers some memory as any real program would.
void probe(const std::string& name, const Note& note);

// Which interface a probed entry chose by itself, and which others it could have. Empty if it had no choice.
std::string describe_choice(const Outcome& probed);

// Notes the address that the adapter has chosen, and on hardware the device, port, GID and MTU.
void note_path(const Adapter& adapter, const Note& note);

// Connects the adapter to itself, and notes each kind of transfer as "ok" or "not offered".
void check_transfers(const std::string& name, const Note& note);

// Connects the adapter to itself with the provider's log of connections on.
void trace_connection(const std::string& name, const Note& note);

// Connects to datinfo on another host, or waits for it and says so on the terminal, which is a descriptor.
void check_peer(const std::string& name, const Options& options, int terminal, const Note& note);

}  // namespace datinfo
