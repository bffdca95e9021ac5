// Prints results as they come: as tables, or as one JSON array.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tools/datperf/origin.h"

namespace datperf {

struct Field {
  const char* key;      // In JSON.
  const char* heading;  // In a table.
  std::variant<std::string, double> value;
  int decimals = 0;  // Of a number.
};

using Row = std::vector<Field>;

class Report {
 public:
  explicit Report(bool json) : json_(json) {}
  Report(const Report&) = delete;
  // Closes the array, so that the rows measured before a failure can still be parsed.
  ~Report();

  // Before the first row. It heads the tables, and is part of each object in JSON.
  void set_origin(const Origin& origin);
  void add(const Row& row);

 private:
  void add_to_table(const Row& row);
  void add_to_array(const Row& row) const;

  const bool json_;
  Origin origin_;
  bool empty_ = true;
  std::string headings_;  // A row with other headings starts a new table.
};

}  // namespace datperf
