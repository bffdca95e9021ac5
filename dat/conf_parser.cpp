#include "dat/conf_parser.h"

#include <dat2/udat.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

namespace dat {
namespace {

using namespace std::string_view_literals;

enum Field { Name, Api, Threading, Default, Library, ProviderVersion, Parameters, Platform, FieldCount };

// What is wrong with a line, if anything.
using Fault = std::optional<std::string>;

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Not tolower(), which follows the program's locale.
char ascii_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// A keyword may have a tail, as in OFA dapl.
bool is_keyword(std::string_view field, std::string_view keyword) {
  return std::ranges::equal(field.substr(0, keyword.size()), keyword, {}, ascii_lower);
}

std::string quoted(std::string_view field) {
  constexpr size_t kShown = 40;
  return '"' + printable(field.substr(0, kShown)) + (field.size() > kShown ? "...\"" : "\"");
}

// Undoes what editors, mail and web pages do to a line. Joined files have a byte-order mark in the middle.
std::string plain_typography(std::string_view line) {
  static constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
      {"\uFEFF", ""},   {"\u200B", ""},  {"\u00A0", " "}, {"\u201C", "\""}, {"\u201D", "\""},
      {"\u201E", "\""}, {"\u2009", " "}, {"\u202F", " "}, {"\u3000", " "}};
  std::string plain;
  while (!line.empty()) {
    const auto* match =
        std::ranges::find_if(kReplacements, [&](auto& r) { return line.starts_with(r.first); });
    const bool replace = match != std::end(kReplacements);
    plain += replace ? match->second : line.substr(0, 1);
    line.remove_prefix(replace ? match->first.size() : 1);
  }
  return plain;
}

// Takes a field whose opening quote is already consumed.
std::optional<std::string> take_quoted(std::string_view& rest) {
  std::string field;
  while (!consume(rest, "\"")) {
    consume(rest, "\\");
    if (rest.empty()) return std::nullopt;
    field += rest.front();
    rest.remove_prefix(1);
  }
  return field;
}

Fault split_fields(std::string_view rest, std::vector<std::string>& fields) {
  constexpr auto kBlanks = " \t\f\v"sv;
  for (;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(kBlanks), rest.size()));
    if (rest.empty() || rest.front() == '#') return std::nullopt;
    if (consume(rest, "\"")) {
      auto field = take_quoted(rest);
      if (!field) return "a quote is not closed; keep each entry on one line";
      fields.push_back(std::move(*field));
    } else {
      rest.remove_prefix(fields.emplace_back(rest.substr(0, rest.find_first_of(kBlanks))).size());
    }
  }
}

bool parse_number(std::string_view text, uint32_t& value) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

bool parse_version(std::string_view text, uint32_t& major, uint32_t& minor) {
  const size_t dot = text.find('.');
  return dot != std::string_view::npos && parse_number(text.substr(0, dot), major) &&
         parse_number(text.substr(dot + 1), minor);
}

bool parse_api(std::string_view field, ConfEntry& entry) {
  entry.kernel = is_keyword(field, "k");
  return (entry.kernel || is_keyword(field, "u")) && parse_version(field.substr(1), entry.major, entry.minor);
}

bool is_provider_version(std::string_view field) {
  const size_t dot = field.find('.');
  uint32_t unused = 0;
  return dot != std::string_view::npos && parse_version(field.substr(dot + 1), unused, unused);
}

// KEYWORD or nonKEYWORD.
bool parse_switch(std::string_view field, std::string_view keyword, bool& value) {
  value = !is_keyword(field, "non");
  return is_keyword(field.substr(value ? 0 : 3), keyword);
}

Fault check_field_count(const std::vector<std::string>& fields) {
  if (fields.back() == "\\") return "a backslash does not continue a line; keep each entry on one line";
  if (fields.size() == FieldCount) return std::nullopt;
  return "expected 8 fields, found " + std::to_string(fields.size()) +
         R"(; an entry reads NAME u2.0 nonthreadsafe default LIBRARY dapl.2.0 "DEVICE PORT" "")";
}

Fault parse_fields(const std::vector<std::string>& fields, ConfEntry& entry) {
  if (Fault fault = check_field_count(fields)) return fault;
  entry.name = fields[Name];
  entry.library = fields[Library];
  entry.parameters = fields[Parameters];
  if (entry.name.empty()) return "the name is empty";
  if (entry.name.size() >= DAT_NAME_MAX_LENGTH)
    return "the name has " + std::to_string(entry.name.size()) + " bytes; the limit is 255";
  if (!parse_api(fields[Api], entry)) return quoted(fields[Api]) + " is not an API version such as u2.0";
  if (!parse_switch(fields[Threading], "threadsafe", entry.thread_safe))
    return quoted(fields[Threading]) + " is neither threadsafe nor nonthreadsafe";
  if (!parse_switch(fields[Default], "default", entry.is_default))
    return quoted(fields[Default]) + " is neither default nor nondefault";
  if (entry.library.empty()) return "the library is empty";
  if (!is_provider_version(fields[ProviderVersion]))
    return quoted(fields[ProviderVersion]) + " is not a provider version such as dapl.2.0";
  return std::nullopt;
}

Fault check_line(std::string_view line) {
  if (line.size() > kMaxConfLineBytes)
    return "the line has " + std::to_string(line.size()) + " bytes; the limit is 4 KiB";
  if (line.find('\0') != std::string_view::npos)
    return "the line holds a NUL byte; save the file as plain text";
  return std::nullopt;
}

void parse_line(std::string_view line, unsigned number, Conf& conf) {
  ConfEntry entry{.line = number, .text = plain_typography(line)};
  std::vector<std::string> fields;
  Fault fault = check_line(line);
  if (!fault) fault = split_fields(entry.text, fields);
  if (!fault && fields.empty()) return;
  if (!fault) fault = parse_fields(fields, entry);
  if (fault) {
    conf.problems.push_back({number, std::move(*fault), fields.empty() ? "" : fields[Name]});
  } else {
    conf.entries.push_back(std::move(entry));
  }
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  consume(text, "\r");
  consume(text, "\n");
  return line;
}

Fault check_file(std::string_view text) {
  if (text.size() > kMaxConfBytes) return "the file is larger than the limit of 1 MiB";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "the file is UTF-16; save it as UTF-8";
  return std::nullopt;
}

}  // namespace

Conf parse_conf(std::string_view text) {
  if (Fault fault = check_file(text)) return {.problems = {{0, *fault}}};
  Conf conf;
  for (unsigned number = 1; !text.empty(); ++number) parse_line(take_line(text), number, conf);
  return conf;
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, is_control, '?');
  return shown;
}

}  // namespace dat
