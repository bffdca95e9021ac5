#pragma once

#include <string>

namespace reliability {

// Something that strikes at most once in a life.
class Mishap {
 public:
  virtual bool has_struck() const = 0;
  // What a consumer would do about it before trying again.
  virtual void remedy() {}

 protected:
  ~Mishap() = default;
};

// Opens the adapter, creates one of everything, connects it to itself, transfers, disconnects, frees and
// closes. Whatever fails is tried again. Throws if something fails before the mishap or after that retry.
// Gives whether anything failed.
bool live_through(const std::string& adapter, Mishap& mishap);

}  // namespace reliability
