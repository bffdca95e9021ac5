// The entry points of the stand-in.
#include <dlfcn.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <thread>
#include <utility>

#include "test/verbs/stand_in_state.h"

// Also a macro, which picks among versions of the call.
#undef ibv_reg_mr

using stand_in::Locked;

namespace {

thread_local int nesting = 0;

void wait_if_held(const char* call) {
  {
    const Locked state;
    if (state->call_to_hold != call) return;
    state->call_to_hold.clear();
    state->holding = true;
  }
  while (Locked()->holding) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// One call from a provider, or from inside the real libraries.
template <class Function>
class Call {
 public:
  Call(const char* name, Function* function) : name_(name), real_(function), outermost_(nesting++ == 0) {
    if (outermost_) wait_if_held(name);
  }
  ~Call() { --nesting; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  bool outermost() const { return outermost_; }
  Function* real() const { return real_; }

  // For the calls that return an errno, and those that return -1.
  int giving_errno(auto... arguments) const { return fails(true) ? errno : real_(arguments...); }
  int giving_minus_one(auto... arguments) const { return fails(true) ? -1 : real_(arguments...); }

  auto making(const char* kind, auto... arguments) const {
    const auto made = fails(true) ? nullptr : real_(arguments...);
    if (made != nullptr) count(kind, 1);
    return made;
  }

  int destroying(const char* kind, auto object) const {
    const int result = fails(false) ? errno : real_(object);
    if (result == 0) count(kind, -1);
    return result;
  }

  void count(const char* kind, int change) const {
    if (outermost_) Locked()->live[kind] += change;
  }

 private:
  bool fails(bool noted) const {
    if (!outermost_) return false;
    const Locked state;
    if (noted) state->calls_made.insert(name_);
    if (state->doomed_call != name_ || state->passes-- > 0) return false;
    state->failed_call = std::exchange(state->doomed_call, {});
    errno = state->doomed_error;
    return true;
  }

  const char* name_;
  Function* real_;
  bool outermost_;
};

// librdmacm depends on libibverbs, so one handle finds both.
void* find_real(const char* name) {
  static void* const library = dlopen("librdmacm.so.1", RTLD_NOW);
  return dlsym(library, name);
}

ibv_device_attr pretended_limits() {
  ibv_device_attr limits{
      .max_qp_wr = INT_MAX, .max_cqe = INT_MAX, .atomic_cap = IBV_ATOMIC_HCA, .max_srq_wr = INT_MAX};
  if (const auto edit = Locked()->device.edit_attributes) edit(limits);
  return limits;
}

std::nullptr_t invalid() {
  errno = EINVAL;
  return nullptr;
}

bool lacks_atomics(unsigned access) {
  return (access & IBV_ACCESS_REMOTE_ATOMIC) != 0 && pretended_limits().atomic_cap == IBV_ATOMIC_NONE;
}

// The inline functions of <infiniband/verbs.h> call through tables in the context.
void intercept_tables(ibv_context* context) {
  static const ibv_context_ops real = context->ops;
  static const auto real_query_port = verbs_get_ctx(context)->query_port;
  verbs_get_ctx(context)->query_port = [](auto... all) {
    return Call("ibv_query_port", real_query_port).giving_errno(all...);
  };
  ibv_context_ops& ops = context->ops;
  ops.alloc_mw = [](auto... all) { return Call("ibv_alloc_mw", real.alloc_mw).making("mw", all...); };
  ops.dealloc_mw = [](ibv_mw* mw) { return Call("ibv_dealloc_mw", real.dealloc_mw).destroying("mw", mw); };
  ops.post_send = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    // A connection manager's own queue pair is nothing to hold or count.
    const Call call(qp->qp_context != nullptr ? "ibv_post_send" : "ibv_post_send of UD CM", real.post_send);
    if ((request->send_flags & IBV_SEND_SIGNALED) != 0 && qp->qp_context != nullptr)
      ++Locked()->signalled_requests;
    return call.giving_errno(qp, request, refused);
  };
  ops.poll_cq = [](ibv_cq* cq, int room, ibv_wc* completions) {
    if (cq->cq_context != nullptr) wait_if_held("ibv_poll_cq");
    if (const Locked state; cq == state->delayed_queue && state->empty_polls-- > 0) return 0;
    return real.poll_cq(cq, room, completions);
  };
  ops.post_recv = [](auto... all) { return Call("ibv_post_recv", real.post_recv).giving_errno(all...); };
  ops.req_notify_cq = [](auto... all) {
    return Call("ibv_req_notify_cq", real.req_notify_cq).giving_errno(all...);
  };
}

// Also for librdmacm's contexts.
void speed_up(ibv_context* context) {
  static const auto real = verbs_get_ctx(context)->query_port;
  verbs_get_ctx(context)->query_port = [](ibv_context* asked, uint8_t port, ibv_port_attr* attributes,
                                          size_t size) {
    const int result = real(asked, port, attributes, size);
    if (const uint8_t speed = Locked()->device.port_speed) attributes->active_speed = speed;
    return result;
  };
}

}  // namespace

#define CALL(name) Call(#name, reinterpret_cast<decltype(name)*>(find_real(#name)))

int stand_in::establish(rdma_cm_id* id) {
  if (const Locked state; state->holds_establish) {
    state->held = id;
    return 0;
  }
  return CALL(rdma_establish).giving_minus_one(id);
}

extern "C" {

// ---- libibverbs ----

ibv_device** ibv_get_device_list(int* count) {
  return CALL(ibv_get_device_list).making("device list", count);
}

void ibv_free_device_list(ibv_device** list) {
  const auto call = CALL(ibv_free_device_list);
  call.real()(list);
  call.count("device list", -1);
}

ibv_context* ibv_open_device(ibv_device* device) {
  const auto call = CALL(ibv_open_device);
  ibv_context* context = call.making("context", device);
  if (context != nullptr && call.outermost()) {
    Locked()->companions[context->async_fd] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    intercept_tables(context);
  }
  if (context != nullptr && std::string_view(device->name) == "rxe1") speed_up(context);
  return context;
}

int ibv_close_device(ibv_context* context) {
  if (const auto entry = Locked()->companions.extract(context->async_fd)) close(entry.mapped());
  return CALL(ibv_close_device).destroying("context", context);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  const auto call = CALL(ibv_query_device);
  const int result = call.giving_errno(context, attributes);
  const auto edit = Locked()->device.edit_attributes;
  if (result == 0 && edit && call.outermost()) edit(*attributes);
  return result;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return CALL(ibv_alloc_pd).making("pd", context); }
int ibv_dealloc_pd(ibv_pd* pd) { return CALL(ibv_dealloc_pd).destroying("pd", pd); }

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return lacks_atomics(access) ? invalid() : CALL(ibv_reg_mr).making("mr", pd, address, length, access);
}
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  return CALL(ibv_reg_mr_iova2).making("mr", pd, address, length, iova, access);
}
int ibv_dereg_mr(ibv_mr* mr) { return CALL(ibv_dereg_mr).destroying("mr", mr); }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* route) { return CALL(ibv_create_ah).making("ah", pd, route); }
int ibv_destroy_ah(ibv_ah* ah) { return CALL(ibv_destroy_ah).destroying("ah", ah); }

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return CALL(ibv_create_comp_channel).making("completion channel", context);
}
int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return CALL(ibv_destroy_comp_channel).destroying("completion channel", channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* owner, ibv_comp_channel* channel, int vector) {
  const auto call = CALL(ibv_create_cq);
  if (owner == nullptr) return call.making("cq", context, size, owner, channel, vector);
  if (size > pretended_limits().max_cqe) return invalid();
  Locked()->last_completion_vector = vector;
  ibv_cq* cq =
      call.making("cq", context, std::min(size, Locked()->device.true_cq_size), owner, channel, vector);
  if (cq != nullptr) cq->cqe = std::clamp(cq->cqe, size, pretended_limits().max_cqe);
  return cq;
}

int ibv_resize_cq(ibv_cq* cq, int size) {
  if (!Locked()->device.resizes_cqs) return EOPNOTSUPP;
  if (size > pretended_limits().max_cqe) return EINVAL;
  const int result = CALL(ibv_resize_cq).giving_errno(cq, size);
  cq->cqe = std::min(cq->cqe, pretended_limits().max_cqe);
  return result;
}

int ibv_destroy_cq(ibv_cq* cq) { return CALL(ibv_destroy_cq).destroying("cq", cq); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
  if (std::cmp_greater(attributes->attr.max_wr, pretended_limits().max_srq_wr)) return invalid();
  ibv_srq* srq = CALL(ibv_create_srq).making("srq", pd, attributes);
  if (srq != nullptr) Locked()->shared_queues.push_back(srq);
  return srq;
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
  return CALL(ibv_modify_srq).giving_errno(srq, attributes, mask);
}

int ibv_destroy_srq(ibv_srq* srq) {
  const int result = CALL(ibv_destroy_srq).destroying("srq", srq);
  if (result == 0) std::erase(Locked()->shared_queues, srq);
  return result;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  const stand_in::Device device = Locked()->device;
  const uint32_t depth = std::max(attributes->cap.max_send_wr, attributes->cap.max_recv_wr);
  const bool too_deep = depth > device.true_queue_depth ||
                        attributes->cap.max_send_wr > device.true_send_depth ||
                        std::cmp_greater(depth, pretended_limits().max_qp_wr);
  if (attributes->cap.max_inline_data > device.inline_size) return invalid();
  if (too_deep && attributes->qp_context != nullptr) return invalid();
  if (attributes->qp_context != nullptr) Locked()->last_capacity = attributes->cap;
  ibv_qp* qp = CALL(ibv_create_qp).making("qp", pd, attributes);
  if (qp != nullptr && qp->qp_context != nullptr) Locked()->queue_pairs.push_back(qp);
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_ACCESS_FLAGS) != 0 && lacks_atomics(attributes->qp_access_flags)) return EINVAL;
  return CALL(ibv_modify_qp).giving_errno(qp, attributes, mask);
}

int ibv_destroy_qp(ibv_qp* qp) {
  const int result = CALL(ibv_destroy_qp).destroying("qp", qp);
  if (result == 0) std::erase(Locked()->queue_pairs, qp);
  return result;
}

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
  *ece = {.vendor_id = 0x15b3, .options = qp->qp_num};
  return Locked()->device.has_ece ? 0 : EOPNOTSUPP;
}

int ibv_set_ece(ibv_qp* /*qp*/, ibv_ece* ece) {
  Locked()->ece_options_set.push_back(ece->options);
  return 0;
}

// ---- Asynchronous events ----

int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) noexcept {
  const Locked state;
  if (const auto companion = state->companions.find(fd); companion != state->companions.end()) {
    syscall(SYS_epoll_ctl, epoll, operation, companion->second, event);
  }
  return static_cast<int>(syscall(SYS_epoll_ctl, epoll, operation, fd, event));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int ppoll(pollfd* watched, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  static const auto real = reinterpret_cast<decltype(ppoll)*>(dlsym(RTLD_NEXT, "ppoll"));
  int companion = -1;
  if (const Locked state; count == 1 && state->companions.contains(watched->fd))
    companion = state->companions.at(watched->fd);
  if (companion < 0) return real(watched, count, timeout, mask);
  std::array<pollfd, 2> both{*watched, {.fd = companion, .events = POLLIN}};
  return real(both.data(), both.size(), timeout, mask);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Locked state;
  if (!state->raised || state->raised_on != context) return CALL(ibv_get_async_event).real()(context, event);
  eventfd_t count = 0;
  eventfd_read(state->companions.at(context->async_fd), &count);
  *event = *std::exchange(state->raised, std::nullopt);
  state->unacknowledged = event;
  return 0;
}

// The kernel has not counted a raised event, so the library must not either.
void ibv_ack_async_event(ibv_async_event* event) {
  const Locked state;
  if (state->unacknowledged == event) {
    state->unacknowledged = nullptr;
  } else {
    CALL(ibv_ack_async_event).real()(event);
  }
}

// ---- librdmacm ----

rdma_event_channel* rdma_create_event_channel() {
  return CALL(rdma_create_event_channel).making("cm channel");
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const auto call = CALL(rdma_destroy_event_channel);
  call.real()(channel);
  call.count("cm channel", -1);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space) {
  const auto call = CALL(rdma_create_id);
  const int result = call.giving_minus_one(channel, id, context, space);
  if (result == 0) call.count("cm id", 1);
  return result;
}

int rdma_destroy_id(rdma_cm_id* id) { return CALL(rdma_destroy_id).destroying("cm id", id); }

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const auto call = CALL(rdma_get_cm_event);
  const int result = call.giving_minus_one(channel, event);
  if (result != 0) return result;
  call.count("cm event", 1);
  if ((*event)->event != RDMA_CM_EVENT_CONNECT_REQUEST) return 0;
  call.count("cm id", 1);
  if (Locked()->device.fails_over) (*event)->id->port_num = 2;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) { return CALL(rdma_ack_cm_event).destroying("cm event", event); }

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  return CALL(rdma_bind_addr).giving_minus_one(id, address);
}
int rdma_listen(rdma_cm_id* id, int backlog) { return CALL(rdma_listen).giving_minus_one(id, backlog); }
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout) {
  return CALL(rdma_resolve_addr).giving_minus_one(id, source, destination, timeout);
}
int rdma_resolve_route(rdma_cm_id* id, int timeout) {
  return CALL(rdma_resolve_route).giving_minus_one(id, timeout);
}
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  return CALL(rdma_init_qp_attr).giving_minus_one(id, attributes, mask);
}
int rdma_connect(rdma_cm_id* id, rdma_conn_param* request) {
  return CALL(rdma_connect).giving_minus_one(id, request);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* reply) {
  return CALL(rdma_accept).giving_minus_one(id, reply);
}
int rdma_reject(rdma_cm_id* id, const void* data, uint8_t size) {
  return CALL(rdma_reject).giving_minus_one(id, data, size);
}
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return CALL(rdma_notify).giving_minus_one(id, event);
}
int rdma_disconnect(rdma_cm_id* id) { return CALL(rdma_disconnect).giving_minus_one(id); }

// dlsym runs the resolver each time, and passes on what it gives.
decltype(&stand_in::establish) resolve_rdma_establish() {
  return Locked()->device.old_librdmacm ? nullptr : stand_in::establish;
}
[[gnu::ifunc("resolve_rdma_establish")]] int rdma_establish(rdma_cm_id* id);

int socket(int domain, int type, int protocol) noexcept {
  if (domain != AF_NETLINK || protocol != NETLINK_RDMA || Locked()->device.has_rdma_netlink)
    return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
  errno = EPROTONOSUPPORT;
  return -1;
}

}  // extern "C"
