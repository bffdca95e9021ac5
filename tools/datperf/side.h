// One end of the measured connection, and the few calls that the measuring loops are made of.
#pragma once

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>
#include <netinet/in.h>

#include <span>
#include <string>
#include <vector>

#include "tools/datperf/adapter.h"
#include "tools/datperf/control.h"
#include "tools/datperf/error.h"
#include "tools/datperf/patience.h"
#include "tools/datperf/plan.h"

namespace datperf {

inline void post_receive(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET& into) {
  check(dat_ep_post_recv(ep, 1, &into, DAT_DTO_COOKIE{}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_recv");
}

inline void post_send(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET& from) {
  check(dat_ep_post_send(ep, 1, &from, DAT_DTO_COOKIE{}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_send");
}

// A request that can be posted again and again. Atomic ones are numbered from 1, and leave that number in the
// word.
struct Request {
  DAT_EP_HANDLE ep;
  Operation operation;
  DAT_LMR_TRIPLET local;
  DAT_RMR_TRIPLET remote;

  void post(uint64_t number = 0, DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG) {
    const DAT_DTO_COOKIE cookie{.as_64 = number};
    if (operation == Operation::Send) {
      check(dat_ep_post_send(ep, 1, &local, cookie, flags), "dat_ep_post_send");
    } else if (operation == Operation::Write) {
      check(dat_ep_post_rdma_write(ep, 1, &local, cookie, &remote, flags), "dat_ep_post_rdma_write");
    } else if (operation == Operation::Read) {
      check(dat_ep_post_rdma_read(ep, 1, &local, cookie, &remote, flags), "dat_ep_post_rdma_read");
    } else if (operation == Operation::FetchAdd) {
      check(dat_ib_post_fetch_and_add(ep, 1, &local, cookie, &remote, flags), "dat_ib_post_fetch_and_add");
    } else {
      check(dat_ib_post_cmp_and_swap(ep, number - 1, number, &local, cookie, &remote, flags),
            "dat_ib_post_cmp_and_swap");
    }
  }
};

// Data moves from an outgoing slot at one end to the incoming slot of the same number at the other.
// Measurements that leave the data untouched reuse slot 0, as ucx_perftest and fi_pingpong reuse their one
// buffer.
class Side {
 public:
  static constexpr size_t kSlots = 2;
  // The least depth of any endpoint's queues, and the most connections that are made or ended at once.
  static constexpr uint64_t kBatch = 16;

  // Only opens the adapter, so that a failure to do so needs no peer.
  Side(const std::string& adapter, Role role, const Plan& plan, const Control& control);
  // Swaps addresses with the other end and makes the measured connection.
  void establish();
  void finish();

  // Both ends make these two calls together, and in turn. The connections share the measured one's EVDs.
  void make_idle_connections(uint64_t count);
  void end_idle_connections();
  std::span<const DAT_EP_HANDLE> idle_connections() const { return std::span(endpoints_).subspan(1); }

  bool is_client() const { return role_ == Role::Client; }
  const Plan& plan() const { return plan_; }
  const Control& control() const { return control_; }
  // Waits for the other end. What it has done to our memory before is ordered with what we do after.
  void barrier() const;
  Patience patience() const { return {control_, plan_.timeout_seconds}; }
  DAT_IA_HANDLE ia() const { return adapter_.handle(); }
  DAT_EP_HANDLE ep() const { return endpoints_.front(); }
  DAT_EVD_HANDLE receive_evd() const { return receive_evd_; }

  DAT_LMR_TRIPLET outgoing(size_t size, size_t slot = 0) const {
    return adapter_.segment(slot * slot_size_, size);
  }
  DAT_LMR_TRIPLET incoming(size_t size, size_t slot = 0) const { return outgoing(size, kSlots + slot); }
  Request request(Operation operation, size_t size, size_t slot = 0) const;

  // Of all slots of one direction together.
  size_t slots_size() const { return kSlots * slot_size_; }

  // One dequeue. True if a request has completed.
  bool try_request() const {
    DAT_EVENT event;
    const DAT_RETURN status = dat_evd_dequeue(request_evd_, &event);
    if (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY) return false;
    check(status, "dat_evd_dequeue");
    const DAT_DTO_COMPLETION_STATUS outcome = event.event_data.dto_completion_event_data.status;
    if (outcome != DAT_DTO_SUCCESS) throw_failed_transfer(outcome);
    return true;
  }
  // Each waits for one successful completion.
  uint64_t await_request_number() const {
    DAT_EVENT event;
    return await_completion(request_evd_, event).user_cookie.as_64;
  }
  void await_request() const { await_request_number(); }
  void await_receive(uint64_t expected_size) const {
    DAT_EVENT event;
    const uint64_t size = await_completion(receive_evd_, event).transfered_length;
    if (size != expected_size) [[unlikely]]
      throw_wrong_size(size, expected_size);
  }

 private:
  const DAT_DTO_COMPLETION_EVENT_DATA& await_completion(DAT_EVD_HANDLE evd, DAT_EVENT& event) const {
    if (plan_.waiting == Waiting::Poll) {
      poll(evd, event);
    } else {
      block(evd, event);
    }
    const auto& completion = event.event_data.dto_completion_event_data;
    if (completion.status != DAT_DTO_SUCCESS) [[unlikely]]
      throw_failed_transfer(completion.status);
    return completion;
  }

  void poll(DAT_EVD_HANDLE evd, DAT_EVENT& event) const {
    DAT_RETURN status = dat_evd_dequeue(evd, &event);
    if (status == DAT_SUCCESS) return;
    for (Patience waiting = patience(); DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY; waiting.spin()) {
      status = dat_evd_dequeue(evd, &event);
    }
    check(status, "dat_evd_dequeue");
  }

  void block(DAT_EVD_HANDLE evd, DAT_EVENT& event) const;
  DAT_EVENT await_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, const char* action) const;
  void connect(uint64_t count, uint64_t receive_depth, uint64_t request_depth);
  void disconnect(uint64_t count);
  [[noreturn]] void throw_failed_transfer(DAT_DTO_COMPLETION_STATUS status) const;
  [[noreturn]] static void throw_wrong_size(uint64_t size, uint64_t expected);

  struct Contact {
    uint64_t qualifier;
    uint64_t buffer;
    uint64_t key;
  };

  const Role role_;
  const Plan plan_;
  const Control& control_;
  const size_t slot_size_;
  Adapter adapter_;
  DAT_EVD_HANDLE receive_evd_;
  DAT_EVD_HANDLE request_evd_;
  DAT_EVD_HANDLE connection_evd_;
  DAT_EVD_HANDLE arrival_evd_;
  std::vector<DAT_EP_HANDLE> endpoints_;  // The measured one, then the idle ones.
  Contact peer_{};
  sockaddr_in6 peer_address_{};  // The longest form of an adapter's address.
};

inline uint8_t* bytes_of(const DAT_LMR_TRIPLET& segment) {
  return reinterpret_cast<uint8_t*>(segment.virtual_address);
}

}  // namespace datperf
