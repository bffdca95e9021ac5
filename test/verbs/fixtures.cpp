#include "test/verbs/fixtures.h"

#include <unistd.h>

#include <cstdlib>

namespace verbs_test {

bool port_becomes(const char* state) {
  return eventually(
      [&] { return read_file("/sys/class/infiniband/rxe0/ports/1/state").find(state) != std::string::npos; });
}

VerbsTest::~VerbsTest() {
  stand_in::reset();
  EXPECT_EQ(stand_in::live_objects(), (std::map<std::string, int>{}));
}

void shell(const std::string& command) {
  if (std::system(command.c_str()) != 0) fail("failed: " + command);
}

std::string expect_no_open(std::string name, DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype) {
  const ScopedVariable explain("DAPL_DBG_TYPE", "1");
  const Capture errors(STDERR_FILENO);
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  EXPECT_REFUSED(dat_ia_open(name.data(), 8, &async_evd, &ia), type, subtype);
  return errors.text();
}

PulledCable::PulledCable() {
  shell("ip link set lab0 carrier off");
  EXPECT_TRUE(port_becomes("DOWN"));
}

PulledCable::~PulledCable() {
  EXPECT_EQ(std::system("ip link set lab0 carrier on"), 0);
  EXPECT_TRUE(port_becomes("ACTIVE"));
}

DAT_COUNT expect_async(const Adapter& ia, DAT_EVENT_NUMBER number, DAT_HANDLE object, Where where) {
  const auto data = ia.async_evd().expect(number, where).event_data.asynch_error_event_data;
  if (data.dat_handle != object) fail("the asynchronous event names another object", where);
  return data.reason;
}

SharedQueue::SharedQueue(const Zone& zone, DAT_COUNT depth) : Handle(dat_srq_free) {
  DAT_SRQ_ATTR attributes{.max_recv_dtos = depth, .max_recv_iov = 1};
  MUST(dat_srq_create(zone.adapter(), zone, &attributes, out()));
}

void SharedQueue::receive(DAT_LMR_TRIPLET into, uint64_t cookie_value) const {
  MUST(dat_srq_post_recv(get(), 1, &into, cookie(cookie_value)));
}

Window::Window(const Zone& zone, bool for_endpoint) : Handle(dat_rmr_free) {
  MUST((for_endpoint ? dat_rmr_create_for_ep : dat_rmr_create)(zone, out()));
}

DAT_RMR_TRIPLET Window::bind(const Side& side, uint64_t cookie_value) const {
  DAT_LMR_TRIPLET range = side.buffer.local();
  DAT_RMR_TRIPLET remote = side.buffer.remote();
  MUST(dat_rmr_bind(get(), side.buffer, &range, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, side.ep,
                    cookie(cookie_value), DAT_COMPLETION_DEFAULT_FLAG, &remote.rmr_context));
  return remote;
}

ibv_qp_attr query(ibv_qp* queue_pair) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  constexpr int kWanted =
      IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  if (ibv_query_qp(queue_pair, &attributes, kWanted, &initial) != 0) fail("ibv_query_qp failed");
  return attributes;
}

}  // namespace verbs_test
