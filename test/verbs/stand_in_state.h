// What the stand-in's controls and its entry points share.
#pragma once

#include <rdma/rdma_cma.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "test/verbs/stand_in.h"

namespace stand_in {

// Guarded by its mutex.
struct State {
  std::recursive_mutex mutex;

  std::set<std::string> calls_made;
  std::string doomed_call;
  int doomed_error = 0;
  int passes = 0;
  std::string failed_call;

  std::map<std::string, int> live;
  std::vector<ibv_qp*> queue_pairs;
  std::vector<ibv_srq*> shared_queues;

  std::string call_to_hold;
  std::atomic<bool> holding = false;

  int signalled_requests = 0;
  ibv_qp_cap last_capacity{};
  int last_completion_vector = 0;
  std::vector<uint32_t> ece_options_set;

  Device device;

  // For each asynchronous descriptor, an eventfd that joins it in any epoll set.
  std::map<int, int> companions;
  ibv_context* raised_on = nullptr;
  std::optional<ibv_async_event> raised;
  const ibv_async_event* unacknowledged = nullptr;

  ibv_cq* delayed_queue = nullptr;
  int empty_polls = 0;

  bool holds_establish = false;
  rdma_cm_id* held = nullptr;
};

// rdma_establish, which is not always there to be found by its name.
int establish(rdma_cm_id* id);

class Locked {
 public:
  Locked() : hold_(state().mutex) {}
  State* operator->() const { return &state(); }

 private:
  static State& state();
  std::lock_guard<std::recursive_mutex> hold_;
};

}  // namespace stand_in
