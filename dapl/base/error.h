// Failures on control paths are exceptions; the C boundary turns them into return codes.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <exception>

namespace dapl {

constexpr DAT_RETURN failure(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

// A sentence for the log. Holds no heap memory.
using ErrorText = std::array<char, 400>;
[[gnu::format(printf, 1, 2)]] ErrorText formatted(const char* format, ...) noexcept;

// A return code and, where the code alone does not explain it, "cause; remedy" for the log.
// Holds no heap memory, so it can report that memory has run out.
class Error : public std::exception {
 public:
  explicit Error(DAT_RETURN code) noexcept : code_(code) {}
  [[gnu::format(printf, 3, 4)]] Error(DAT_RETURN code, const char* format, ...) noexcept;

  DAT_RETURN code() const noexcept { return code_; }
  const char* what() const noexcept override { return text_.data(); }

 private:
  DAT_RETURN code_;
  ErrorText text_{};
};

// The error for a failed system or verbs call. It names the limit that may be the cause.
Error system_error(const char* operation, int error_number) noexcept;

// What to log of any exception. For memory that has run out, it names the limits.
ErrorText cause_of(const std::exception& error) noexcept;

// Returns `result`, or throws system_error(operation, errno) if it is negative.
int checked(int result, const char* operation);

// strerror, safe on any thread.
const char* error_text(int error_number) noexcept;

}  // namespace dapl
