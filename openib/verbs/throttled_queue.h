#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cassert>
#include <cerrno>
#include <cstddef>
#include <list>
#include <new>
#include <type_traits>
#include <vector>

#include "openib/verbs/liveness_token.h"
#include "openib/verbs/work_request.h"

namespace dapl::verbs {

// The objects that a request points at: a window or an address handle, then a region.
using Dependencies = std::array<const LivenessToken*, 2>;

// Lets a send or receive queue be deeper than the device's. It counts the requests that are in the device or
// its completion queue, and keeps them to `depth`, which also bounds the room that the completion queue
// needs. Any more wait in a backlog, in order, until completions make room. Guarded by its owner's lane.
template <class WorkRequest>
class ThrottledQueue {
 public:
  uint32_t depth() const { return depth_; }
  uint32_t in_device() const { return in_device_; }
  size_t size() const { return in_device_ + backlog_.size(); }
  bool has_backlog() const { return !backlog_.empty(); }
  WorkRequest& newest_held() { return backlog_.back().request; }

  // If there is a backlog, issue_backlog() is due.
  void set_depth(uint32_t depth) noexcept {
    depth_ = depth;
    adjust_limit();
  }

  // Whether a new request may go straight to the device. If not, hold() it.
  bool has_room() const { return in_device_ < limit_; }
  void add_to_device() noexcept {
    assert(in_device_ < depth_);
    ++in_device_;
  }
  // True if issue_backlog() may have something to do.
  bool remove_from_device(uint32_t count) noexcept {
    assert(count <= in_device_);
    in_device_ -= count;
    return limit_ == 0;
  }

  // Keeps later requests in the backlog until those in the device have completed. The last must be signalled.
  void pause() noexcept {
    paused_ = true;
    adjust_limit();
  }
  void resume_if_empty() noexcept {
    if (in_device_ == 0) paused_ = false;
    adjust_limit();
  }

  // A request that `waits_for_all` is issued only when every signalled one has completed. False if memory has
  // run out.
  [[gnu::noinline]] bool hold(const WorkRequest& request, Dependencies dependencies = {},
                              bool waits_for_all = false) noexcept {
    if (stopped_) return true;
    try {
      Held held{request, {request.sg_list, request.sg_list + request.num_sge}, {}, waits_for_all};
      // The consumer may reuse the memory of an inline request as soon as the post returns.
      if constexpr (std::is_same_v<WorkRequest, ibv_send_wr>) {
        if ((request.send_flags & IBV_SEND_INLINE) != 0) {
          held.inline_data.resize(length_of(request));
          held.segments.assign(1, gather(request, held.inline_data.data()));
          held.request.num_sge = 1;
        }
      }
      for (size_t i = 0; i < dependencies.size(); ++i) {
        if (dependencies[i] != nullptr) held.dependencies[i] = LivenessToken::Reference(*dependencies[i]);
      }
      backlog_.push_back(std::move(held));
    } catch (const std::bad_alloc&) {
      return false;
    }
    adjust_limit();
    return true;
  }

  // `issue` hands a request to the device, and returns an errno. So does this, or ESTALE if a request's
  // dependency has gone; the queue has then stopped, since nothing may overtake that request.
  // `unsignalled` counts the requests behind the last signalled one, and `issue` keeps it up to date.
  template <class Issue>
  int issue_backlog(Issue issue, const uint8_t& unsignalled = 0) noexcept {
    resume_if_empty();
    while (has_backlog() && !paused_ &&
           in_device_ < (backlog_.front().waits_for_all ? unsignalled + 1 : depth_)) {
      if (const int error = issue_held(backlog_.front(), issue)) {
        stop();
        return error;
      }
      backlog_.pop_front();
    }
    adjust_limit();
    return 0;
  }

  // Drops all later requests. The core flushes them.
  void refuse_more() noexcept {
    stopped_ = true;
    adjust_limit();
  }
  // Drops the backlog too. Not from within issue_backlog().
  void stop() noexcept {
    backlog_.clear();
    refuse_more();
  }

 private:
  struct Held {
    WorkRequest request;
    std::vector<ibv_sge> segments;
    std::array<LivenessToken::Reference, std::tuple_size_v<Dependencies>> dependencies;
    bool waits_for_all;
    std::vector<std::byte> inline_data{};
  };

  template <class Issue>
  static int issue_held(Held& held, Issue issue) noexcept {
    const auto& [first, second] = held.dependencies;
    const auto hold_first = first.hold();
    const auto hold_second = second.hold();
    if (first.revoked() || second.revoked()) return ESTALE;
    held.request.sg_list = held.segments.empty() ? nullptr : held.segments.data();
    return issue(held.request);
  }

  void adjust_limit() noexcept { limit_ = stopped_ || paused_ || has_backlog() ? 0 : depth_; }

  uint32_t in_device_ = 0;
  uint32_t limit_ = 0;  // the depth, or 0 while new requests must not go straight to the device
  uint32_t depth_ = 0;
  bool stopped_ = false;
  bool paused_ = false;
  std::list<Held> backlog_;
};

}  // namespace dapl::verbs
