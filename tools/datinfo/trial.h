// Runs code that uses a provider in a child process, so that a crash or a hang becomes a finding.
// The parent never opens an adapter or makes libdat2 read dat.conf.
#pragma once

#include <dat2/udat.h>

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace datinfo {

struct Fact {
  std::string section;
  std::string name;
  std::string value;
  bool is_text = true;  // Otherwise a number, true or false.
};

// Thrown by a trial's work, to end it.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& cause, DAT_RETURN code = DAT_SUCCESS)
      : std::runtime_error(cause), status(code) {}
  DAT_RETURN status;
};

struct Outcome {
  std::vector<Fact> facts;  // Those noted before the end, however it came.
  std::string cause;        // "CAUSE; REMEDY", or empty if the work was done.
  DAT_RETURN status = DAT_SUCCESS;
  std::vector<std::string> log;  // What the libraries printed.

  bool succeeded() const { return cause.empty(); }
  std::string value(const std::string& name) const;
};

// A later fact replaces an earlier one of the same section and name.
using Note = std::function<void(const Fact&)>;
using Work = std::function<void(const std::string& adapter, const Note& note)>;

// Does the work for each adapter, several at a time, each within the time limit.
std::vector<Outcome> run_trials(const std::vector<std::string>& adapters, const Work& work,
                                std::chrono::duration<double> limit);

}  // namespace datinfo
