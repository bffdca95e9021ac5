#pragma once

#include <string>
#include <vector>

#include "dapl/status/status.h"

namespace dapl::status {

struct SummaryStyle {
  bool every_endpoint = false;  // else those that are alike share a line
  bool rates = false;
};

// The report in words, line by line: the adapter, what looks wrong, and then the rest.
std::vector<std::string> summarise(const Report& report, SummaryStyle style);

}  // namespace dapl::status
