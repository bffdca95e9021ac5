#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace datinfo {

// "1 region", "2 regions".
std::string counted(uint64_t count, std::string_view noun);

// A set of ranks and other names, which prints briefly however large it is.
class NameList {
 public:
  void add_rank(int64_t rank) { add_ranks(rank, rank); }
  void add_ranks(int64_t first, int64_t last);
  void add_name(const std::string& name) { names_.insert(name); }

  bool empty() const { return ranges_.empty() && names_.empty(); }
  uint64_t size() const;
  const std::set<std::string>& names() const { return names_; }
  // "ranks 0-398, 400, pid 7 on node1 and 5 more".
  std::string text() const;
  // Every rank: "0-398,400".
  std::string ranks() const;

 private:
  std::map<int64_t, int64_t> ranges_;  // from the first rank to the last; they do not touch
  std::set<std::string> names_;
};

}  // namespace datinfo
