// Reads the environment by the rules of settings_table.h. Read settings when an adapter opens, and keep
// the values: each call looks at the environment again.
#pragma once

#include <cstddef>
#include <iterator>

#include "dapl/base/settings_table.h"

namespace dapl {

// A name that is missing from the table does not compile.
class SettingName {
 public:
  consteval SettingName(const char* name) {
    while (kSettings[index_].name != name) ++index_;
  }
  size_t index() const { return index_; }

 private:
  size_t index_ = 0;
};

// The number, clamped to its range; nothing if it is unset or not a number. A bad value is warned of once.
std::optional<uint32_t> setting_if_set(SettingName name) noexcept;

// The same, or else the table's default (0 where it has none).
uint32_t setting(SettingName name) noexcept;

// Empty if unset.
std::string_view text_setting(SettingName name) noexcept;

}  // namespace dapl
