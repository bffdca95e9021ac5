#include "tools/datinfo/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

namespace datinfo::json {
namespace {

// The length of the well-formed UTF-8 character that starts the text, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  if (byte(0) < 0x80) return 1;
  if (byte(0) < 0xc0 || byte(0) >= 0xf8) return 0;
  const size_t length = byte(0) < 0xe0 ? 2 : byte(0) < 0xf0 ? 3 : 4;
  unsigned code = byte(0) & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  constexpr unsigned kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kSmallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

Text block(char open, const std::vector<Text>& items, char close) {
  const std::string inside = fmt::format("{}", fmt::join(items, ",\n"));
  Text text(1, open);
  for (const char c : items.empty() ? "" : '\n' + inside) text += c == '\n' ? "\n  " : std::string(1, c);
  return text + (items.empty() ? "" : "\n") + close;
}

}  // namespace

Text string(std::string_view value) {
  Text text = "\"";
  while (!value.empty()) {
    const size_t length = character_length(value);
    const auto first = static_cast<unsigned char>(value.front());
    if (length == 0 || first < 0x20) {
      text += fmt::format("\\u{:04x}", length == 0 ? 0xfffd : first);
    } else {
      if (first == '"' || first == '\\') text += '\\';
      text += value.substr(0, length);
    }
    value.remove_prefix(length == 0 ? 1 : length);
  }
  return text + '"';
}

Text boolean(bool value) { return value ? "true" : "false"; }

Text array(const std::vector<Text>& items) { return block('[', items, ']'); }

Text strings(const std::vector<std::string>& items) {
  std::vector<Text> quoted;
  quoted.reserve(items.size());
  for (const std::string& item : items) quoted.push_back(string(item));
  return array(quoted);
}

Text object(const Members& members) {
  std::vector<Text> items;
  items.reserve(members.size());
  for (const auto& [name, value] : members) items.push_back(string(name) + ": " + value);
  return block('{', items, '}');
}

void print(const Text& document) { std::puts(document.c_str()); }

}  // namespace datinfo::json
