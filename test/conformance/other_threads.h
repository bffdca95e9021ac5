#pragma once

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "test/support/process.h"

namespace support {

// The threads of this process, but for the one that makes this. It needs no further descriptor later.
class OtherThreads {
 public:
  OtherThreads() {
    for (const int thread : thread_ids()) {
      if (thread != gettid()) files_.emplace_back("/proc/self/task/" + std::to_string(thread) + "/stat");
    }
  }

  // A thread in a busy loop is never asleep, however little of a processor it gets.
  bool all_asleep() {
    return std::ranges::all_of(files_, [](std::ifstream& file) {
      std::string line;
      return std::getline(file.seekg(0), line) && line.find(") S ") != std::string::npos;
    });
  }

 private:
  std::vector<std::ifstream> files_;
};

}  // namespace support
