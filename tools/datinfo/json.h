// The reports of --json.
#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>

namespace datinfo {

using Json = nlohmann::ordered_json;

// Names and settings may hold any bytes; those that are not UTF-8 become U+FFFD.
// An `indent` of -1 puts it on one line.
inline void print_document(const Json& document, int indent = 2) {
  std::puts(document.dump(indent, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace datinfo
