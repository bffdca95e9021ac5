// The report of a process in words.
#pragma once

#include <string>
#include <vector>

#include "tools/datinfo/process/assessment.h"

namespace datinfo {

// Line by line: the adapter, what looks wrong, and then the rest. Endpoints that are alike share a line,
// unless `every_endpoint`.
std::vector<std::string> summarise(const AdapterReport& adapter, bool every_endpoint);

// "moving, 1200 a second", or "still for 3.1 s or more".
std::string traffic_words(const ProcessReport& report);
// The EVD that it blocks on or polls, the worst trouble, and the peers that it has work posted for.
std::string wait_words(const ProcessReport& report);

// For JSON.
const char* name_of(Activity activity);

}  // namespace datinfo
