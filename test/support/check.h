// Checks on DAT return codes. Fixtures and MUST throw, which fails the test and unwinds what it owns.
#pragma once

#include <string>

#include "test/support/dat.h"

// The call succeeds, or the test ends here.
#define MUST(call) ::support::must(#call, (call))

// The call fails with this type and, if one is given, this subtype. The test goes on either way.
#define EXPECT_REFUSED(call, ...) ::support::expect_refused(::support::Where(), #call, (call), __VA_ARGS__)

namespace support {

// As a default argument, the caller's place in the source.
struct Where {
  explicit Where(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}
  const char* file;
  int line;
};

[[noreturn]] void fail(const std::string& message, Where where = Where());
// As fail, with the text of errno, unless `succeeded`.
void check_system_call(bool succeeded, const char* name, Where where = Where());

void must(const char* call, DAT_RETURN result, Where where = Where());
void expect_refused(Where where, const char* call, DAT_RETURN result, DAT_RETURN_TYPE type);
void expect_refused(Where where, const char* call, DAT_RETURN result, DAT_RETURN_TYPE type,
                    DAT_RETURN_SUBTYPE subtype);

// Whether MUST, or EXPECT_REFUSED, has held for a call of this function in this process.
bool seen_to_succeed(const std::string& function);
bool seen_to_refuse(const std::string& function);

}  // namespace support
