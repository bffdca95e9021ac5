// Feeds any bytes to the parser of dat.conf.
#include <dat2/udat.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "dat/conf_parser.h"

namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

// Consumers get these fields as C strings, and the name in a fixed array.
void check_entry(const dat::ConfEntry& entry) {
  require(!entry.name.empty() && entry.name.size() < DAT_NAME_MAX_LENGTH && !entry.library.empty());
  require((entry.name + entry.library + entry.parameters).find('\0') == std::string::npos);
}

// Each line gives at most one result, and a message cannot steer a terminal.
void check_results(const dat::Conf& conf) {
  std::vector<unsigned> lines;
  for (const dat::ConfEntry& entry : conf.entries) {
    check_entry(entry);
    lines.push_back(entry.line);
  }
  for (const dat::ConfProblem& problem : conf.problems) {
    require(!problem.cause.empty() && dat::printable(problem.cause) == problem.cause);
    lines.push_back(problem.line);
  }
  std::sort(lines.begin(), lines.end());
  require(std::adjacent_find(lines.begin(), lines.end()) == lines.end());
}

// Whatever comes before a good line does not cost that line.
void check_following_line(const std::string& text, const dat::Conf& alone) {
  if (!alone.problems.empty() && alone.problems.front().line == 0) return;
  const dat::Conf conf =
      dat::parse_conf(text + "\nlast u2.0 threadsafe default lib.so dapl.2.0 \"a 1\" \"\"");
  require(conf.entries.size() == alone.entries.size() + 1 && conf.problems.size() == alone.problems.size());
  require(conf.entries.back().name == "last" && conf.entries.back().parameters == "a 1");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const dat::Conf conf = dat::parse_conf(text);
  check_results(conf);
  check_following_line(std::string(text), conf);
  return 0;
}
