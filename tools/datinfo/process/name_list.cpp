#include "tools/datinfo/process/name_list.h"

#include <fmt/format.h>

#include <algorithm>

namespace datinfo {
namespace {

constexpr size_t kMostRanges = 8;
constexpr size_t kMostNames = 3;

std::string range_text(int64_t first, int64_t last) {
  return first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
}

}  // namespace

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

void NameList::add_ranks(int64_t first, int64_t last) {
  // Takes in every range that touches the new one, from the right.
  for (auto after = ranges_.upper_bound(last + 1); after != ranges_.begin();) {
    const auto range = std::prev(after);
    if (range->first <= first && last <= range->second) return;
    if (range->second + 1 < first) break;
    first = std::min(first, range->first);
    last = std::max(last, range->second);
    ranges_.erase(range);
  }
  ranges_[first] = last;
}

uint64_t NameList::size() const {
  uint64_t count = names_.size();
  for (const auto& [first, last] : ranges_) count += last - first + 1;
  return count;
}

std::string NameList::text() const {
  std::string text;
  uint64_t left = size();
  size_t shown = 0;
  for (const auto& [first, last] : ranges_) {
    if (shown++ == kMostRanges) break;
    text += !text.empty() ? ", " : left - names_.size() == 1 ? "rank " : "ranks ";
    text += range_text(first, last);
    left -= last - first + 1;
  }
  shown = 0;
  for (const std::string& name : names_) {
    if (shown++ == kMostNames) break;
    text += (text.empty() ? "" : ", ") + name;
    --left;
  }
  return left != 0 ? fmt::format("{} and {} more", text, left) : text;
}

std::string NameList::ranks() const {
  std::string text;
  for (const auto& [first, last] : ranges_) text += (text.empty() ? "" : ",") + range_text(first, last);
  return text;
}

}  // namespace datinfo
