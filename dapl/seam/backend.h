// What a provider library adds to the core: two functions.
#pragma once

#include <dat2/dat_registry.h>

#include <memory>
#include <string>
#include <vector>

#include "dapl/loop/loop.h"
#include "dapl/seam/connection_manager.h"
#include "dapl/seam/counters.h"
#include "dapl/seam/device.h"

namespace dapl {

// What the references point at outlives the Backend.
struct BackendContext {
  std::vector<std::string> parameters;  // the words of the dat.conf field; at least one
  Loop& loop;
  DeviceEvents& events;
  AdapterCounters& counters;
};

struct Backend {
  std::unique_ptr<Device> device;
  std::unique_ptr<ConnectionManager> manager;  // destroyed first
};

// Defined by each provider. Prints nothing: an adapter that cannot open throws Error(code, "cause; remedy").
Backend open_backend(const BackendContext& context);

// Defined by each device, as a call of fill_transfer_calls() (api/transfer_calls.h) with its own types.
void add_transfer_calls(DAT_PROVIDER& table);

}  // namespace dapl
