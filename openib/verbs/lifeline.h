#pragma once

#include <memory>

namespace dapl::verbs {

// Lets a request that waits in a backlog learn that an object it names has been freed.
// Costs nothing until it is watched.
class Lifeline {
 public:
  std::weak_ptr<void> watch() const {
    if (!token_) token_ = std::make_shared<char>();
    return token_;
  }
  void cut() noexcept { token_.reset(); }

 private:
  mutable std::shared_ptr<void> token_;
};

}  // namespace dapl::verbs
