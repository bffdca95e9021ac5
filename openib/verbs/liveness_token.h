#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

namespace dapl::verbs {

// A request in a backlog may point at a window, a region or an address handle, which another thread can free
// meanwhile. Each of those has one of these tokens, and revokes it before its verbs object goes. Safe on any
// thread.
class LivenessToken {
  struct State {
    std::mutex mutex;  // a leaf; a window's comes before a region's
    uint64_t revocations = 0;
  };

 public:
  class Reference {
   public:
    Reference() = default;  // of nothing, which never goes
    explicit Reference(const LivenessToken& token) : state_(token.state_) {
      const std::lock_guard hold(state_->mutex);
      revocations_ = state_->revocations;
    }

    // While the result lives, the token cannot be revoked.
    std::unique_lock<std::mutex> hold() const {
      return state_ ? std::unique_lock(state_->mutex) : std::unique_lock<std::mutex>();
    }
    // While held.
    bool revoked() const { return state_ && state_->revocations != revocations_; }

   private:
    std::shared_ptr<State> state_;
    uint64_t revocations_ = 0;
  };

  LivenessToken() = default;
  LivenessToken(const LivenessToken&) = delete;
  LivenessToken& operator=(const LivenessToken&) = delete;
  ~LivenessToken() { revoke(); }

  // Concerns the references that exist now.
  void revoke() noexcept {
    const std::lock_guard hold(state_->mutex);
    ++state_->revocations;
  }

 private:
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace dapl::verbs
