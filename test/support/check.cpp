#include "test/support/check.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string_view>

#include "test/support/names.h"

namespace support {
namespace {

// The names of the functions that had a certain outcome.
class Ledger {
 public:
  void record(std::string_view call) {
    const std::lock_guard lock(mutex_);
    functions_.insert(call.substr(0, call.find('(')));
  }
  bool has(std::string_view function) {
    const std::lock_guard lock(mutex_);
    return functions_.contains(function);
  }

 private:
  std::mutex mutex_;
  std::set<std::string_view> functions_;  // Views of string literals.
};

Ledger successes;
Ledger refusals;

void judge_refusal(Where where, const char* call, DAT_RETURN result, DAT_RETURN expected, DAT_RETURN mask) {
  if ((result & mask) == expected) {
    refusals.record(call);
    return;
  }
  ADD_FAILURE_AT(where.file, where.line)
      << call << "\n    gave: " << describe_result(result) << "\nexpected: " << describe_result(expected);
}

}  // namespace

void fail(const std::string& message, Where where) {
  throw std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " + message);
}

void check_system_call(bool succeeded, const char* name, Where where) {
  if (!succeeded) fail(std::string(name) + ": " + std::strerror(errno), where);
}

void must(const char* call, DAT_RETURN result, Where where) {
  if (result != DAT_SUCCESS) fail(std::string(call) + " gave " + describe_result(result), where);
  successes.record(call);
}

void expect_refused(Where where, const char* call, DAT_RETURN result, DAT_RETURN_TYPE type) {
  judge_refusal(where, call, result, type, DAT_TYPE_MASK);
}

void expect_refused(Where where, const char* call, DAT_RETURN result, DAT_RETURN_TYPE type,
                    DAT_RETURN_SUBTYPE subtype) {
  judge_refusal(where, call, result, +type | +subtype, DAT_TYPE_MASK | DAT_SUBTYPE_MASK);
}

bool seen_to_succeed(const std::string& function) { return successes.has(function); }
bool seen_to_refuse(const std::string& function) { return refusals.has(function); }

}  // namespace support
