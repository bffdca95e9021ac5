// Builds JSON text from the inside out.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace datinfo::json {

using Text = std::string;
using Members = std::vector<std::pair<std::string, Text>>;

inline const Text kNull = "null";

// Bytes that are not UTF-8 become U+FFFD.
Text string(std::string_view value);
Text boolean(bool value);
Text array(const std::vector<Text>& items);
Text strings(const std::vector<std::string>& items);
Text object(const Members& members);

void print(const Text& document);

}  // namespace datinfo::json
