// Preloaded or linked before libibverbs, this makes the lab's device behave as the driver that
// DAT_TEST_PROFILE names when a device is opened. What would crash or corrupt memory on that driver aborts
// here. It also hides the oddities of soft-RoCE and siw, since the provider no longer knows that it is
// dealing with them.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "test/verbs/drivers/profiles.h"

#undef ibv_reg_mr

namespace drivers {
namespace {

#define REAL(function) (reinterpret_cast<decltype(function)*>(dlsym(RTLD_NEXT, #function)))

// A parent domain, which neither soft-RoCE nor siw has.
struct ParentDomain {
  ibv_pd pd;
  ibv_pd* real;
};

struct State {
  std::atomic<const Profile*> profile;
  std::atomic<int> in_thread_domains;
  ibv_context_ops real{};
  decltype(verbs_context::query_port) real_query_port = nullptr;
  std::once_flag found_real;

  std::mutex mutex;  // guards the rest
  std::set<ibv_pd*> parent_domains;
  std::set<uint32_t> destroyed;  // numbers of queue pairs
  std::set<ibv_qp*> reset;
  // By queue pair number: the requests that no completion has covered yet, oldest first.
  std::map<uint32_t, std::deque<uint64_t>> unreported;
};

// Never destroyed: a provider's thread may outlive main.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

const Profile& profile() { return *state().profile; }

[[noreturn]] void misuse(const char* what) {
  std::fprintf(stderr, "driver profile: %s\n", what);
  std::abort();
}

std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

int post_result(int result) {
  const int error = result == -1 ? errno : std::abs(result);
  return profile().refusal == Refusal::MinusErrno ? -error : error;
}

template <class WorkRequest>
WorkRequest checked_copy(const WorkRequest& request) {
  static ibv_sge empty_segment{};
  const std::span segments(request.sg_list, request.num_sge);
  if (std::ranges::any_of(segments, [](const ibv_sge& segment) { return segment.length == 0; }))
    misuse("an empty segment, which some devices take for 2 GiB");
  if (segments.empty() && request.sg_list != nullptr)
    misuse("an empty list that is not null, which irdma reads");
  WorkRequest copy = request;
  if (segments.empty() && profile().iwarp) {
    copy.sg_list = &empty_segment;
    copy.num_sge = 1;
  }
  return copy;
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  ibv_send_wr copy = checked_copy(*request);
  if ((copy.send_flags & IBV_SEND_SOLICITED) != 0 && !profile().solicited_events)
    misuse("a solicited send, which fails the peer's poll");
  if (copy.opcode == IBV_WR_SEND_WITH_INV && profile().windows == Windows::ClaimedButAbsent)
    misuse("a send with invalidate, which reaches the device as an invalid opcode");
  if (profile().iwarp && copy.opcode != IBV_WR_RDMA_READ) copy.send_flags |= IBV_SEND_FENCE;
  if (profile().sends_first_inline_segment_only && (copy.send_flags & IBV_SEND_INLINE) != 0)
    copy.num_sge = std::min(copy.num_sge, 1);
  if (profile().blames_oldest_unreported_request && qp->qp_type == IBV_QPT_RC) {
    const std::lock_guard hold(state().mutex);
    state().unreported[qp->qp_num].push_back(copy.wr_id);
  }
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  const int result = post_result(state().real.post_send(qp, &copy, refused));
  pthread_setcancelstate(cancellation, nullptr);
  return result;
}

int post_receive(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
  ibv_recv_wr copy = checked_copy(*request);
  return post_result(state().real.post_recv(qp, &copy, refused));
}

int post_shared_receive(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused) {
  ibv_recv_wr copy = checked_copy(*request);
  return post_result(state().real.post_srq_recv(srq, &copy, refused));
}

// With the mutex held.
void move_blame(ibv_wc& completion) {
  std::deque<uint64_t>& requests = state().unreported[completion.qp_num];
  const auto reported = std::ranges::find(requests, completion.wr_id);
  if (reported == requests.end()) return;
  if (completion.status != IBV_WC_SUCCESS) completion.wr_id = requests.front();
  requests.erase(requests.begin(), reported + 1);
}

int poll_queue(ibv_cq* cq, int room, ibv_wc* completions) {
  int kept = 0;
  for (int count = 0; kept < room && (count = state().real.poll_cq(cq, 1, &completions[kept])) != 0;) {
    if (count < 0) return count;
    ibv_wc& completion = completions[kept];
    // Soft-RoCE hands over the kernel's flag for an invalidation.
    if ((completion.wc_flags & IBV_WC_IP_CSUM_OK) != 0) completion.wc_flags = IBV_WC_WITH_INV;
    const std::lock_guard hold(state().mutex);
    if (profile().blames_oldest_unreported_request) move_blame(completion);
    if (!profile().discards_completions || !state().destroyed.contains(completion.qp_num)) ++kept;
  }
  return kept;
}

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type) {
  const Windows windows = profile().windows;
  const bool present = windows > Windows::Type1 || (windows == Windows::Type1 && type == IBV_MW_TYPE_1);
  return present ? state().real.alloc_mw(pd, type) : refuse(EOPNOTSUPP);
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* attributes, size_t size) {
  const int result = state().real_query_port(context, number, attributes, size);
  attributes->max_msg_sz = std::min(attributes->max_msg_sz, profile().message_size);
  return result;
}

void offer_thread_domains(verbs_context& context) {
  context.alloc_td = [](ibv_context* owner, ibv_td_init_attr*) { return new ibv_td{owner}; };
  context.dealloc_td = [](ibv_td* domain) {
    delete domain;
    return 0;
  };
  context.alloc_parent_domain = [](ibv_context*, ibv_parent_domain_init_attr* attributes) {
    auto* const parent = new ParentDomain{*attributes->pd, attributes->pd};
    const std::lock_guard hold(state().mutex);
    return *state().parent_domains.insert(&parent->pd).first;
  };
}

// As mlx5 lays out a request.
bool send_queue_fits(const ibv_qp_cap& wanted) {
  const uint64_t request =
      (192 + std::max(16 * wanted.max_send_sge, wanted.max_inline_data + 4) + 63) / 64 * 64;
  return request * wanted.max_send_wr <= profile().send_queue_bytes;
}

}  // namespace

int queue_pairs_in_thread_domains() { return state().in_thread_domains; }

}  // namespace drivers

using namespace drivers;

ibv_context* ibv_open_device(ibv_device* device) {
  const char* const name = std::getenv("DAT_TEST_PROFILE");
  const auto* const chosen = std::ranges::find(kProfiles, name != nullptr ? name : "", &Profile::name);
  if (chosen == std::end(kProfiles)) misuse("DAT_TEST_PROFILE names none");
  if (chosen->iwarp != (device->transport_type == IBV_TRANSPORT_IWARP))
    misuse("it needs the other LAB_DEVICE");
  state().profile = chosen;

  ibv_context* const context = REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  verbs_context& extended = *verbs_get_ctx(context);
  std::call_once(state().found_real, [&] {
    state().real = context->ops;
    state().real_query_port = extended.query_port;
  });
  context->ops.post_send = post_send;
  context->ops.post_recv = post_receive;
  context->ops.post_srq_recv = post_shared_receive;
  context->ops.poll_cq = poll_queue;
  context->ops.alloc_mw = allocate_window;
  extended.query_port = query_port;
  if (chosen->thread_domains) offer_thread_domains(extended);
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  if (const int result = REAL(ibv_query_device)(context, device_attr)) return result;
  const Profile& driver = profile();
  ibv_device_attr& device = *device_attr;
  const auto lower = [](int& limit, int bound) { limit = std::min(limit, bound); };
  device.vendor_id = driver.vendor;
  lower(device.max_qp_wr, driver.queue_depth);
  lower(device.max_sge, driver.segments);
  lower(device.max_sge_rd, std::min(driver.segments, driver.read_segments));
  lower(device.max_qp_rd_atom, driver.reads_in);
  lower(device.max_qp_init_rd_atom, driver.reads_out);
  lower(device.max_cqe, driver.completions);
  if (!driver.atomics) device.atomic_cap = IBV_ATOMIC_NONE;
  if (!driver.shared_queues) device.max_srq = device.max_srq_wr = device.max_srq_sge = 0;

  constexpr unsigned kType2 = IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  device.device_cap_flags &=
      ~(IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | kType2 | IBV_DEVICE_SRQ_RESIZE);
  if (driver.windows != Windows::None)
    device.device_cap_flags |= IBV_DEVICE_MEM_WINDOW | (driver.windows != Windows::Type1 ? kType2 : 0);
  if (driver.windows == Windows::None || driver.windows == Windows::BothWithoutLimit) device.max_mw = 0;
  return 0;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const std::lock_guard hold(state().mutex);
  if (state().parent_domains.erase(pd) == 0) return REAL(ibv_dealloc_pd)(pd);
  delete reinterpret_cast<ParentDomain*>(pd);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  if (cqe > profile().completions) return refuse(EINVAL);
  ibv_cq* const cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
  if (cq != nullptr && profile().reported_size == ReportedSize::OneMore) cq->cqe += 1;
  if (cq != nullptr && profile().reported_size == ReportedSize::Double) cq->cqe = 2 * cq->cqe + 1;
  return cq;
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  if (profile().resize == Resize::Crashes) misuse("a resize, which unmaps the live queue if it fails");
  return profile().resize == Resize::Works ? REAL(ibv_resize_cq)(cq, cqe) : EOPNOTSUPP;
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return profile().shared_queues ? REAL(ibv_create_srq)(pd, srq_init_attr) : refuse(EOPNOTSUPP);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const Profile& driver = profile();
  ibv_qp_cap& wanted = qp_init_attr->cap;
  if (qp_init_attr->qp_type == IBV_QPT_UD && !driver.datagrams) return refuse(EOPNOTSUPP);
  if (std::cmp_greater(std::max(wanted.max_send_wr, wanted.max_recv_wr), driver.queue_depth) ||
      std::cmp_greater(std::max(wanted.max_send_sge, wanted.max_recv_sge), driver.segments) ||
      (wanted.max_inline_data > driver.inline_size && !driver.takes_any_inline_size) ||
      !send_queue_fits(wanted)) {
    return refuse(EINVAL);
  }
  const uint32_t granted = wanted.max_inline_data = std::min(wanted.max_inline_data, driver.inline_size);

  const std::lock_guard hold(state().mutex);
  const bool in_thread_domain = state().parent_domains.contains(pd);
  ibv_qp* const qp =
      REAL(ibv_create_qp)(in_thread_domain ? reinterpret_cast<ParentDomain*>(pd)->real : pd, qp_init_attr);
  wanted.max_inline_data = granted;
  if (qp == nullptr) return nullptr;
  if (in_thread_domain) ++state().in_thread_domains;
  state().destroyed.erase(qp->qp_num);
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  ibv_port_attr port{};
  if (profile().checks_mtu && (attr_mask & IBV_QP_PATH_MTU) != 0 &&
      ibv_query_port(qp->context, 1, &port) == 0 && attr->path_mtu > port.active_mtu) {
    return EINVAL;
  }
  if (profile().reset_is_final && (attr_mask & IBV_QP_STATE) != 0) {
    const std::lock_guard hold(state().mutex);
    if (attr->qp_state == IBV_QPS_INIT && state().reset.contains(qp)) return EINVAL;
    if (attr->qp_state == IBV_QPS_RESET) state().reset.insert(qp);
  }
  return REAL(ibv_modify_qp)(qp, attr, attr_mask);
}

int ibv_destroy_qp(ibv_qp* qp) {
  const uint32_t number = qp->qp_num;
  const std::lock_guard hold(state().mutex);
  if (const int result = REAL(ibv_destroy_qp)(qp)) return result;
  state().destroyed.insert(number);
  state().reset.erase(qp);
  state().unreported.erase(number);
  return 0;
}

extern "C" int ibv_query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode /*op*/, uint32_t /*flags*/) {
  return profile().data_in_order && qp->state == IBV_QPS_RTS ? 1 : 0;
}
