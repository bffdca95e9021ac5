// The client decides what to measure and reports it; the server follows.
#pragma once

#include <cstdint>

#include "tools/datperf/control.h"
#include "tools/datperf/options.h"

namespace datperf {

// The client's first word: "datperf", then the version of the control protocol.
constexpr uint64_t kGreeting = 0x6461'7470'6572'6602;

void run_client(const Options& options, const Control& control);
void run_server(const Options& options, const Control& control);

}  // namespace datperf
