// Stands between the providers and the real libibverbs and librdmacm, for the faults and the devices that
// soft-RoCE cannot give. The test program exports the libraries' names, so it is found before them.
// Calls that the libraries make themselves pass unseen.
#pragma once

#include <infiniband/verbs.h>

#include <climits>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace stand_in {

// ---- Calls that fail ----

// Fails one call of this name, after letting `passes` of them through.
void fail_next(const std::string& call, int error, int passes = 0);
// The names of the calls made since the last reset, but for those that destroy.
std::set<std::string> calls_made();
// The name of the call that was failed, once one has been.
std::string failed_call();

// How many objects of each kind exist. Kinds with none are left out.
std::map<std::string, int> live_objects();

// ---- Calls that take long ----

// The next thread to make a call of this name stops inside it.
void hold_next(const std::string& call);

// Waits until a thread has stopped so, and lets it go on when destroyed.
struct Hold {
  Hold();
  ~Hold();
};

// ---- What the provider has asked for ----

int signalled_requests();
ibv_qp_cap last_capacity();  // of the newest queue pair of an endpoint
int last_completion_vector();
// The options that ibv_set_ece has been given, in order.
std::vector<uint32_t> ece_options_set();

// ---- Another device ----

// Limits on depths are enforced on the objects behind DAT objects, not on a connection manager's own.
struct Device {
  std::function<void(ibv_device_attr&)> edit_attributes;
  uint32_t inline_size = UINT32_MAX;
  uint32_t true_queue_depth = UINT32_MAX;  // deeper queue pairs are refused, whatever the attributes say
  uint32_t true_send_depth = UINT32_MAX;   // the same for the send queue alone
  bool has_ece = false;                    // each queue pair has its number for its options
  uint8_t port_speed = 0;                  // of rxe1, as ibv_port_attr::active_speed; 0 leaves it
  int true_cq_size = INT_MAX;              // completion queues are no larger, whatever they say
  bool resizes_cqs = true;
  bool old_librdmacm = false;    // it lacks rdma_establish, as before rdma-core 23
  bool has_rdma_netlink = true;  // else nobody can ask whether the kernel copies pinned pages at a fork
  bool fails_over = false;       // each request that comes in is said to have come to port 2
};
void pretend(const Device& device);

// ---- Events ----

// Of the objects that belong to DAT objects, oldest first.
std::vector<ibv_qp*> queue_pairs();
std::vector<ibv_srq*> shared_queues();

// Each returns once the provider has acknowledged the event.
void raise(ibv_event_type type, ibv_qp* queue_pair);
void raise(ibv_event_type type, ibv_cq* queue);
void raise(ibv_event_type type, ibv_srq* queue);
void raise(ibv_event_type type, ibv_context* context, int port);

// The next `polls` polls of this queue find nothing, as when an acknowledgement is slow.
void delay_completions(ibv_cq* queue, int polls);

// Keeps the last message of an rdma_cm handshake from leaving, until it is released.
void hold_last_handshake_message();
void release_last_handshake_message();

// Forgets every fault and pretence.
void reset();

}  // namespace stand_in
