// What the reports say about a trial's outcome.
#pragma once

#include "tools/datinfo/json.h"
#include "tools/datinfo/trial.h"

namespace datinfo {

// name, usable, status, cause, remedy and log.
Json verdict_json(const std::string& name, const Outcome& outcome);

// "not usable: CAUSE", and the remedy on a line of its own.
void print_cause(const Outcome& outcome);
void print_log(const Outcome& outcome);

}  // namespace datinfo
