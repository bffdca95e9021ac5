// How long tests wait, and how large they run.
#pragma once

#include <chrono>
#include <functional>

#include "test/support/dat.h"

namespace support {

using Clock = std::chrono::steady_clock;

// Microseconds to wait for something that must happen. Only a failing test waits this long.
// DAT_TEST_PATIENCE gives it in seconds; the default is 30.
DAT_TIMEOUT event_timeout();

// Microseconds to wait for something that must not happen.
constexpr DAT_TIMEOUT kQuietTime = 30'000;

void pause_for(DAT_TIMEOUT microseconds);
uint64_t microseconds_since(Clock::time_point start);

// Whether the condition comes true within event_timeout(). Makes no DAT call of its own.
bool eventually(const std::function<bool()>& condition);

#ifdef __SANITIZE_THREAD__
constexpr bool kThreadSanitizer = true;
#else
constexpr bool kThreadSanitizer = false;
#endif
#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = kThreadSanitizer;
#endif

// `full` if DAT_TEST_FULL is set to anything but 0, else `quick`.
int scaled(int quick, int full);

}  // namespace support
