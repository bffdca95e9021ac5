// Endpoints, connections and transfers, as a 1.2 program sees them.
#include "test/dat1/fixture.h"

namespace {

DAT12_SUITE(Endpoints);
DAT12_SUITE(Transfers);

std::string start_of(const void* private_data, DAT_COUNT size, size_t wanted) {
  return std::string(static_cast<const char*>(private_data), size).substr(0, wanted);
}

TEST_P(Endpoints, AttributesGoInAndComeOut) {
  DAT_EP_ATTR attr = parameters_of(active.ep).ep_attr;
  attr.max_message_size = 1000;
  attr.max_rdma_size = 2000;
  attr.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
  const auto counts = [](DAT_EP_ATTR& of) {
    return std::tie(of.max_recv_dtos, of.max_request_dtos, of.max_recv_iov, of.max_request_iov,
                    of.max_rdma_read_in, of.max_rdma_read_out, of.max_rdma_read_iov, of.max_rdma_write_iov);
  };
  counts(attr) = std::tuple(21, 22, 2, 3, 5, 6, 1, 4);
  DAT_EP_HANDLE ep = make_ep(active, &attr);
  DAT_EP_PARAM param = parameters_of(ep);
  EXPECT_EQ(counts(param.ep_attr), counts(attr));
  EXPECT_EQ(param.ep_attr.max_message_size, 1000U);
  EXPECT_EQ(param.ep_attr.max_rdma_size, 2000U);
  EXPECT_EQ(param.ep_attr.request_completion_flags, DAT_COMPLETION_UNSIGNALLED_FLAG);
  EXPECT_EQ(std::tie(param.ia_handle, param.pz_handle, param.recv_evd_handle, param.connect_evd_handle),
            std::tie(ia, pz, active.transfers, active.connection));
  MUST(dat_ep_free(ep));

  attr.max_rdma_size = kBeyond32Bits;
  EXPECT_EQ(dat_ep_create(ia, pz, active.transfers, active.transfers, active.connection, &attr, &ep),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG6));
}

TEST_P(Endpoints, ModifyChangesWhatTheMaskOf12NamesAndNothingElse) {
  DAT_EP_PARAM changes{.recv_evd_handle = passive.transfers,
                       .request_evd_handle = passive.transfers,
                       .connect_evd_handle = passive.connection,
                       .ep_attr = {.max_message_size = 77, .max_rdma_size = kBeyond32Bits}};
  MUST(dat_ep_modify(active.ep, DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE,
                     &changes));
  const DAT_EP_PARAM param = parameters_of(active.ep);
  EXPECT_EQ(std::tie(param.recv_evd_handle, param.request_evd_handle, param.connect_evd_handle),
            std::tie(active.transfers, passive.transfers, active.connection));
  EXPECT_EQ(param.ep_attr.max_message_size, 77U);
  EXPECT_EQ(dat_ep_modify(active.ep, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &changes),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  for (const DAT_EP_PARAM_MASK mask : {DAT_EP_FIELD_SRQ_HANDLE, DAT_EP_PARAM_MASK{0x800}})
    MUST(dat_ep_modify(active.ep, mask, &changes));
  EXPECT_EQ(parameters_of(active.ep).recv_evd_handle, active.transfers);
  EXPECT_EQ(dat_ep_modify(active.ep, DAT_EP_FIELD_REMOTE_PORT_QUAL, &changes),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
}

TEST_P(Endpoints, ConnectWithPrivateDataThenDisconnectAndReset) {
  listen();
  const std::string question(48, 'q');
  const DAT_CR_ARRIVAL_EVENT_DATA arrival = request(question);
  EXPECT_EQ(arrival.sp_handle.psp_handle, psp);
  EXPECT_EQ(arrival.conn_qual, qualifier);
  Output<DAT_CR_PARAM> asked;
  MUST(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, asked.get()));
  EXPECT_EQ(start_of(asked->private_data, asked->private_data_size, 48), question);
  const DAT_CONNECTION_EVENT_DATA answer = accept(arrival.cr_handle, "answer");
  EXPECT_EQ(start_of(answer.private_data, answer.private_data_size, 6), "answer");
  EXPECT_EQ(parameters_of(active.ep).remote_port_qual, qualifier);
  EXPECT_EQ(dat_ep_reset(active.ep), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED));

  MUST(dat_ep_disconnect(active.ep, DAT_CLOSE_GRACEFUL_FLAG));
  for (const End* end : {&active, &passive}) expect_event(end->connection, DAT_CONNECTION_EVENT_DISCONNECTED);
  MUST(dat_ep_reset(active.ep));
  EXPECT_EQ(parameters_of(active.ep).ep_state, DAT_EP_STATE_UNCONNECTED);
}

TEST_P(Endpoints, ASecondConnectionToTheSamePeerIsRejected) {
  connect();
  MUST(dat_ep_dup_connect(make_ep(active), active.ep, kTimeout, 0, nullptr, DAT_QOS_BEST_EFFORT));
  MUST(dat_cr_reject(next_request().cr_handle));
  expect_event(active.connection, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

TEST_P(Endpoints, ARequestIsHandedToAnotherListener) {
  listen();
  DAT_CR_HANDLE cr = request().cr_handle;
  listen();
  MUST(dat_cr_handoff(cr, qualifier));
  const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_request();
  EXPECT_EQ(arrival.sp_handle.psp_handle, psp);
  accept(arrival.cr_handle);
}

TEST_P(Endpoints, AQualifierServesOneListenerOfEitherKind) {
  listen();
  Output<DAT_PSP_PARAM> listening;
  MUST(dat_psp_query(psp, DAT_PSP_FIELD_ALL, listening.get()));
  EXPECT_EQ(listening->conn_qual, qualifier);
  DAT_PSP_HANDLE second = nullptr;
  EXPECT_EQ(dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, &second), DAT_CONN_QUAL_IN_USE);
  MUST(dat_psp_free(psp));
  MUST(dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
  MUST(dat_psp_free(psp));

  DAT_RSP_HANDLE rsp = nullptr;
  MUST(dat_rsp_create(ia, qualifier, passive.ep, requests, &rsp));
  Output<DAT_RSP_PARAM> reserved;
  MUST(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, reserved.get()));
  EXPECT_EQ(reserved->ep_handle, passive.ep);
  MUST(dat_cr_accept(request().cr_handle, DAT_HANDLE_NULL, 0, nullptr));
  expect_event(passive.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
  MUST(dat_rsp_free(rsp));
}

TEST_P(Transfers, ASendGathersAndAReceiveScatters) {
  DAT_LMR_TRIPLET into[] = {passive.local(0, 2), passive.local(4, 100)};
  MUST(dat_ep_post_recv(passive.ep, 2, into, cookie(kBeyond32Bits), kSignalled));
  MUST(dat_ep_post_recv(passive.ep, 0, nullptr, cookie(2), kSignalled));
  DAT_EP_STATE state{};
  DAT_BOOLEAN recv_idle{};
  DAT_BOOLEAN request_idle{};
  MUST(dat_ep_get_status(passive.ep, &state, &recv_idle, &request_idle));
  EXPECT_EQ(std::tuple(recv_idle, request_idle), std::tuple(DAT_FALSE, DAT_TRUE));
  DAT_COUNT allocated = 0;
  DAT_COUNT span = 0;
  MUST(dat_ep_recv_query(passive.ep, &allocated, &span));
  EXPECT_EQ(allocated, 2);

  connect();
  DAT_LMR_TRIPLET from[] = {active.local(7, 3), active.local(0, 0), active.local(0, 2)};
  MUST(dat_ep_post_send(active.ep, 3, from, cookie(3), kSignalled));
  MUST(dat_ep_post_send(active.ep, 0, nullptr, cookie(4), kSignalled));
  EXPECT_EQ(passive.expect_completion(kBeyond32Bits), 5U);
  EXPECT_EQ(passive.expect_completion(2), 0U);
  EXPECT_EQ(active.expect_completion(3), 5U);
  EXPECT_EQ(passive.text(0, 8), "78..901.");
}

TEST_P(Transfers, RdmaIgnoresTheRemoteLength) {
  connect();
  for (const DAT_VLEN remote_length : {DAT_VLEN{10}, DAT_VLEN{0}, DAT_VLEN{1} << 32}) {
    DAT_LMR_TRIPLET from = active.local(0, 10);
    const DAT_RMR_TRIPLET target = passive.remote(100, remote_length);
    DAT_LMR_TRIPLET back[] = {active.local(20, 4), active.local(25, 6)};
    active.memory.replace(20, 11, 11, '.');
    MUST(dat_ep_post_rdma_write(active.ep, 1, &from, cookie(1), &target, kSignalled));
    MUST(dat_ep_post_rdma_read(active.ep, 2, back, cookie(2), &target, kSignalled));
    EXPECT_EQ(active.expect_completion(1), 10U);
    EXPECT_EQ(active.expect_completion(2), 10U);
    EXPECT_EQ(active.text(20, 11), "0123.456789");
  }
  announce_writes();
  EXPECT_EQ(passive.text(99, 12), ".0123456789.");
}

TEST_P(Transfers, ALengthBeyond32BitsIsRefusedAndNotCut) {
  connect();
  DAT_LMR_TRIPLET segments[] = {active.local(0, 8), active.local(0, kBeyond32Bits)};
  const DAT_RMR_TRIPLET target = passive.remote(0, 16);
  for (const int count : {1, 2}) {
    DAT_LMR_TRIPLET* list = std::end(segments) - count;
    for (const DAT_RETURN status :
         {dat_ep_post_recv(active.ep, count, list, cookie(0), kSignalled),
          dat_ep_post_send(active.ep, count, list, cookie(0), kSignalled),
          dat_ep_post_rdma_write(active.ep, count, list, cookie(0), &target, kSignalled),
          dat_ep_post_rdma_read(active.ep, count, list, cookie(0), &target, kSignalled)})
      EXPECT_EQ(status, failure(DAT_LENGTH_ERROR));
  }
}

TEST_P(Transfers, BadListsAreRefusedAsIn20) {
  connect();
  DAT_LMR_TRIPLET segment = active.local(0, 8);
  for (const DAT_COUNT count : {-1, 1 << 30})
    EXPECT_EQ(dat_ep_post_send(active.ep, count, &segment, cookie(0), kSignalled),
              failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  EXPECT_EQ(dat_ep_post_send(active.ep, 1, nullptr, cookie(0), kSignalled),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(dat_ep_post_rdma_write(active.ep, 1, &segment, cookie(0), nullptr, kSignalled),
            failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
  EXPECT_EQ(dat_ep_post_send(nullptr, 1, &segment, cookie(0), kSignalled),
            failure(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP));
}

TEST_P(Transfers, AMessageArrivesThroughASharedQueue) {
  DAT_SRQ_ATTR wanted{8, 1, DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE srq = nullptr;
  MUST(dat_srq_create(ia, pz, &wanted, &srq));
  MUST(dat_srq_resize(srq, 16));
  DAT_EP_ATTR attr = parameters_of(passive.ep).ep_attr;
  MUST(dat_ep_create_with_srq(ia, pz, passive.transfers, passive.transfers, passive.connection, srq, &attr,
                              &passive.ep));
  EXPECT_EQ(parameters_of(passive.ep).srq_handle, srq);
  MUST(dat_ep_set_watermark(passive.ep, DAT_WATERMARK_INFINITE, DAT_WATERMARK_INFINITE));
  DAT_LMR_TRIPLET into = passive.local(0, 100);
  MUST(dat_srq_post_recv(srq, 1, &into, cookie(1)));
  MUST(dat_srq_set_lw(srq, 1));
  Output<DAT_SRQ_PARAM> param;
  MUST(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, param.get()));
  EXPECT_EQ(param->srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_EQ(param->outstanding_dto_count, 1);

  connect();
  DAT_LMR_TRIPLET from = active.local(0, 10);
  MUST(dat_ep_post_send(active.ep, 1, &from, cookie(2), kSignalled));
  EXPECT_EQ(passive.expect_completion(1), 10U);
  EXPECT_EQ(passive.text(0, 11), "0123456789.");
  EXPECT_EQ(dat_srq_free(srq), failure(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
  MUST(dat_ep_free(passive.ep));
  MUST(dat_srq_free(srq));
}

TEST_P(Transfers, AWindowIsBoundToTheRegionThatHasTheKey) {
  connect();
  DAT_RMR_HANDLE rmr = nullptr;
  MUST(dat_rmr_create(pz, &rmr));
  DAT_LMR_TRIPLET range = passive.local(64, kBeyond32Bits);
  DAT_RMR_TRIPLET window = passive.remote(64, 10);
  const auto bind = [&] {
    return dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, passive.ep, cookie(9), kSignalled,
                        &window.rmr_context);
  };
  EXPECT_EQ(bind(), failure(DAT_LENGTH_ERROR));
  range.segment_length = 10;
  EXPECT_EQ(
      dat_rmr_bind(rmr, nullptr, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, passive.ep, cookie(9), kSignalled, nullptr),
      failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  range.lmr_context = ~passive.lmr_context;
  EXPECT_EQ(bind(), failure(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  range.lmr_context = passive.lmr_context;
  MUST(bind());
  const auto bound =
      expect_event(passive.transfers, DAT_RMR_BIND_COMPLETION_EVENT).event_data.rmr_completion_event_data;
  EXPECT_EQ(std::tuple(bound.rmr_handle, bound.user_cookie.as_64, bound.status),
            std::tuple(rmr, 9U, DAT_RMR_BIND_SUCCESS));
  Output<DAT_RMR_PARAM> param;
  MUST(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, param.get()));
  EXPECT_EQ(param->pz_handle, pz);
  EXPECT_EQ(std::tie(param->lmr_triplet.lmr_context, param->lmr_triplet.virtual_address,
                     param->lmr_triplet.segment_length),
            std::tie(range.lmr_context, range.virtual_address, range.segment_length));
  EXPECT_EQ(param->rmr_context, window.rmr_context);
  DAT_LMR_TRIPLET from = active.local(0, 10);
  MUST(dat_ep_post_rdma_write(active.ep, 1, &from, cookie(1), &window, kSignalled));
  active.expect_completion(1);
  announce_writes();
  EXPECT_EQ(passive.text(63, 12), ".0123456789.");
  MUST(dat_rmr_free(rmr));
}

// library_test.py counts the instructions of this one: it makes each kind of post, and only dequeues that
// succeed.
TEST_P(Transfers, CompleteInOrderRoundAfterRound) {
  connect();
  DAT_LMR_TRIPLET from = active.local(0, 8);
  DAT_LMR_TRIPLET back = active.local(64, 8);
  DAT_LMR_TRIPLET into = passive.local(0, 8);
  const DAT_RMR_TRIPLET target = passive.remote(64, 8);
  for (DAT_UINT64 round = 0; round < 50; ++round) {
    MUST(dat_ep_post_recv(passive.ep, 1, &into, cookie(round), kSignalled));
    MUST(dat_ep_post_send(active.ep, 1, &from, cookie(1), kSignalled));
    MUST(dat_ep_post_rdma_write(active.ep, 1, &from, cookie(2), &target, kSignalled));
    MUST(dat_ep_post_rdma_read(active.ep, 1, &back, cookie(3), &target, kSignalled));
    DAT_EVENT event{};
    DAT_COUNT remaining = 0;
    MUST(dat_evd_wait(active.transfers, kTimeout, 3, &event, &remaining));
    for (const DAT_UINT64 next : {2, 3}) {
      MUST(dat_evd_dequeue(active.transfers, &event));
      EXPECT_EQ(event.event_data.dto_completion_event_data.user_cookie.as_64, next);
    }
    passive.expect_completion(round);
  }
}

}  // namespace
