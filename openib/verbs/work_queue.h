// The accounting of a work queue that may be deeper than the device's.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <initializer_list>
#include <list>
#include <new>
#include <vector>

#include "dapl/base/error.h"
#include "dapl/seam/device.h"
#include "openib/verbs/lifeline.h"

namespace dapl::verbs {

// A work request's id is the address of its queue pair, or its SharedReceive, plus one of these.
enum class WorkKind : uint8_t { Request, Receive, SharedReceive, Invalidation };
inline constexpr uint64_t kWorkKindMask = 7;

inline uint64_t work_id(const void* owner, WorkKind kind) {
  return reinterpret_cast<uintptr_t>(owner) + static_cast<uint64_t>(kind);
}

static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(ibv_sge) &&
              offsetof(DAT_LMR_TRIPLET, segment_length) == offsetof(ibv_sge, length) &&
              offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(ibv_sge, lkey));

// Drivers only read the list.
template <class WorkRequest>
void set_segments(WorkRequest& request, Segments segments) {
  request.sg_list = reinterpret_cast<ibv_sge*>(const_cast<DAT_LMR_TRIPLET*>(segments.data()));
  request.num_sge = static_cast<int>(segments.size());
}

// Keeps at most `depth` requests in the device or its completion queue, which bounds the room that the
// completion queue needs. Any more wait in a backlog, and each completion sends the oldest one on.
// Only the backlog allocates.
//
// `issue` hands a request to the device, and returns an errno.
template <class WorkRequest>
class WorkQueue {
 public:
  using Needs = std::initializer_list<const Lifeline*>;  // of the objects that a request points at

  uint32_t depth() const { return depth_; }
  uint32_t outstanding() const { return depth_ - room_; }

  // Returns an errno, as issue_oldest() does.
  template <class Issue>
  int deepen(uint32_t depth, Issue issue) noexcept {
    int error = 0;
    for (; depth_ < depth && error == 0 && room_ < 0; ++depth_, ++room_) error = issue_oldest(issue);
    if (error == 0) set_depth(depth);
    return error;
  }

  // While the backlog is empty.
  void set_depth(uint32_t depth) noexcept {
    room_ += static_cast<int32_t>(depth - depth_);
    depth_ = depth;
  }

  template <class Issue>
  DAT_RETURN post(WorkRequest& request, Issue issue, Needs needs = {}) noexcept {
    const int error = try_post(request, issue);
    if (error == 0) return DAT_SUCCESS;
    return hold_or_refuse(error, request, needs);
  }

  // The two halves of post(). The second must follow unless the first returns 0.
  template <class Issue>
  int try_post(WorkRequest& request, Issue issue) noexcept {
    if (--room_ < 0) [[unlikely]] {
      return kNoRoom;
    }
    return issue(request);
  }

  [[gnu::noinline]] DAT_RETURN hold_or_refuse(int error, const WorkRequest& request,
                                              Needs needs = {}) noexcept {
    if (error == kNoRoom) error = hold(request, needs);
    if (error == 0) return DAT_SUCCESS;
    ++room_;
    return system_error("posting", error).code();
  }

  // For each completion. If true, issue_oldest() is due.
  bool retire() noexcept {
    ++room_;
    return backlog_.size() != 0;  // NOLINT(readability-container-size-empty): empty() needs an address too
  }

  // Returns an errno.
  template <class Issue>
  int issue_oldest(Issue issue) noexcept {
    Held& held = backlog_.front();
    held.request.sg_list = held.segments.data();
    const bool orphaned = std::ranges::any_of(held.needs, [](const auto& need) { return need.expired(); });
    const int error = orphaned ? ESTALE : issue(held.request);
    backlog_.pop_front();
    if (error != 0) {
      // What follows must not overtake it.
      discard_backlog();
      ++room_;
    }
    return error;
  }

  void discard_backlog() noexcept {
    room_ += static_cast<int32_t>(backlog_.size());
    backlog_.clear();
  }

 private:
  struct Held {
    WorkRequest request;
    std::vector<ibv_sge> segments;
    std::vector<std::weak_ptr<void>> needs;
  };

  static constexpr int kNoRoom = -1;

  int hold(const WorkRequest& request, Needs needs) noexcept {
    try {
      Held held{request, {request.sg_list, request.sg_list + request.num_sge}, {}};
      for (const Lifeline* need : needs) {
        if (need != nullptr) held.needs.push_back(need->watch());
      }
      backlog_.push_back(std::move(held));
      return 0;
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
  }

  int32_t room_ = 0;  // below zero: minus the length of the backlog
  uint32_t depth_ = 0;
  std::list<Held> backlog_;
};

}  // namespace dapl::verbs
