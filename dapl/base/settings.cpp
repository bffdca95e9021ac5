#include "dapl/base/settings.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <cstdlib>

#include "dapl/base/log.h"

namespace dapl {
namespace {

std::array<std::atomic<bool>, std::size(kSettings)> warned;

bool first_warning(SettingName name) { return !warned[name.index()].exchange(true); }

}  // namespace

std::string_view text_setting(SettingName name) noexcept {
  const char* value = std::getenv(kSettings[name.index()].name.data());
  return value != nullptr ? value : "";
}

std::optional<uint32_t> setting_if_set(SettingName name) noexcept {
  const SettingRow& row = kSettings[name.index()];
  const std::string_view text = text_setting(name);
  if (text.empty()) return std::nullopt;

  char* end = nullptr;
  const long long value = std::strtoll(text.data(), &end, 0);
  const bool has_digits = end != text.data();
  while (std::isspace(static_cast<unsigned char>(*end)) != 0) ++end;
  if (!has_digits || *end != '\0') {
    if (first_warning(name)) {
      log(Log::Warning, "%s=%s is not a number; using the default", row.name.data(), text.data());
    }
    return std::nullopt;
  }

  const auto clamped = static_cast<uint32_t>(std::clamp<long long>(value, row.minimum, row.maximum));
  if (clamped != value && first_warning(name)) {
    log(Log::Warning, "%s=%s is outside %u to %u; using %u", row.name.data(), text.data(), row.minimum,
        row.maximum, clamped);
  }
  return clamped;
}

uint32_t setting(SettingName name) noexcept {
  return setting_if_set(name).value_or(kSettings[name.index()].fallback.value_or(0));
}

}  // namespace dapl
