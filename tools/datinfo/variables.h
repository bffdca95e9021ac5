// Variables in the environment that look like ours, but that nothing reads.
#pragma once

#include <string>
#include <vector>

namespace datinfo {

std::vector<std::string> unknown_variables();

// One sentence for each of those, with the setting that may have been meant.
std::vector<std::string> spelling_warnings();

}  // namespace datinfo
