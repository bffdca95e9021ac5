// The registry reads dat.conf once, so each of its tests runs in a process of its own.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "test/support/check.h"

using Lines = std::vector<std::string>;

// A folder that is removed with its files.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();
  std::string path(const std::string& name) const { return folder_ + '/' + name; }
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::string folder_;
};

// A line of dat.conf for the stub provider.
std::string stub_line(const std::string& name, const std::string& parameters = "dev 1",
                      const std::string& key = "u2.0 nonthreadsafe default");

// The same for the software provider.
std::string soft_line(const std::string& name, const std::string& parameters,
                      const std::string& api = "u2.0");

// Runs the body in a new process that has this dat.conf. Its failures are the test's.
void with_conf(const std::string& text, const std::function<void()>& body);

struct Opened {
  DAT_RETURN status = DAT_SUCCESS;
  DAT_IA_HANDLE ia = nullptr;
  DAT_EVD_HANDLE evd = nullptr;
};
Opened try_open(const std::string& name, DAT_UINT32 major = 2, DAT_UINT32 minor = 0,
                DAT_BOOLEAN thread_safe = DAT_FALSE);
Opened must_open(const std::string& name);
Lines listed_names();

// What the stub has reported since the last call.
Lines stub_history();
// Runs inside the stub's calls, in place of keeping that history. Set it before any thread starts.
extern std::function<void(const char* what)> inside_stub;
bool stub_is_loaded();

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
