#pragma once

#include <chrono>

namespace dapl {

// Monotonic, so that setting the time of day moves no deadline.
using Clock = std::chrono::steady_clock;

}  // namespace dapl
