// Asks the adapters of another process what they are doing.
#pragma once

#include <chrono>
#include <stdexcept>
#include <vector>

#include "dapl/status/status.h"

namespace datinfo {

struct Unanswered : std::runtime_error {
  Unanswered(const std::string& cause, bool only_for_now) : runtime_error(cause), may_pass(only_for_now) {}

  bool may_pass;  // the process is there, but cannot run
};

// One report for each adapter. Throws Unanswered if there is none.
std::vector<dapl::status::Report> ask_process(int process, std::chrono::duration<double> timeout);

}  // namespace datinfo
