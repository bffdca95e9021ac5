// What all handles share, and how every call refuses one that is null, freed, closed or of another type.
#include <map>

#include "test/support/adapter_test.h"

namespace support {
namespace {

// One object of each type that the adapter offers, on an adapter of their own.
struct Objects {
  explicit Objects(const std::string& name) : host(name) {
    asking.ep.connect(listener.contact);
    by_type = {{DAT_HANDLE_TYPE_IA, host.ia},       {DAT_HANDLE_TYPE_PZ, zone},
               {DAT_HANDLE_TYPE_CNO, cno},          {DAT_HANDLE_TYPE_EVD, evd},
               {DAT_HANDLE_TYPE_LMR, side.buffer},  {DAT_HANDLE_TYPE_EP, side.ep},
               {DAT_HANDLE_TYPE_PSP, listener.psp}, {DAT_HANDLE_TYPE_CR, listener.evd.expect_request()}};
    MUST(dat_rsp_create(host.ia, unused_contact(host.ia).qualifier, reserved.ep, listener.evd,
                        &by_type[DAT_HANDLE_TYPE_RSP]));
    if (host.ia.limits().max_rmrs > 0) MUST(dat_rmr_create(host.zone, &by_type[DAT_HANDLE_TYPE_RMR]));
    DAT_SRQ_ATTR queue{4, 1, DAT_SRQ_LW_DEFAULT};
    if (host.ia.provider().srq_supported == DAT_TRUE) {
      MUST(dat_srq_create(host.ia, host.zone, &queue, &by_type[DAT_HANDLE_TYPE_SRQ]));
    }
  }
  ~Objects() { dat_ia_close(host.ia.release(), DAT_CLOSE_ABRUPT_FLAG); }

  Host host;
  Zone zone{host.ia};
  Cno cno{host.ia};
  Evd evd{host.ia, DAT_EVD_SOFTWARE_FLAG};
  Listener listener{host.ia};
  Side side{host};
  Side asking{host};
  Side reserved{host};
  std::map<DAT_HANDLE_TYPE, DAT_HANDLE> by_type;
};

DAT_RETURN free_object(DAT_HANDLE_TYPE type, DAT_HANDLE handle) {
  switch (type) {
    case DAT_HANDLE_TYPE_PZ: return dat_pz_free(handle);
    case DAT_HANDLE_TYPE_CNO: return dat_cno_free(handle);
    case DAT_HANDLE_TYPE_EVD: return dat_evd_free(handle);
    case DAT_HANDLE_TYPE_LMR: return dat_lmr_free(handle);
    case DAT_HANDLE_TYPE_EP: return dat_ep_free(handle);
    case DAT_HANDLE_TYPE_PSP: return dat_psp_free(handle);
    case DAT_HANDLE_TYPE_RSP: return dat_rsp_free(handle);
    case DAT_HANDLE_TYPE_RMR: return dat_rmr_free(handle);
    case DAT_HANDLE_TYPE_SRQ: return dat_srq_free(handle);
    case DAT_HANDLE_TYPE_CR: return dat_cr_reject(handle, 0, nullptr);
    default: return DAT_SUCCESS;  // The adapter goes last.
  }
}

class Handles : public AdapterTest {
 protected:
  Handles() : live(adapter_name()) {}

  // Everything that is not a live object of this type.
  std::vector<DAT_HANDLE> bad_handles(DAT_HANDLE_TYPE type) {
    std::vector<DAT_HANDLE> bad{nullptr};
    for (const auto& [other_type, handle] : live.by_type) {
      if (other_type != type) bad.push_back(handle);
    }
    if (!live.by_type.contains(type)) return bad;
    bad.push_back(Objects(adapter_name()).by_type.at(type));
    if (type == DAT_HANDLE_TYPE_IA) return bad;
    MUST(free_object(type, live.by_type.at(type)));
    bad.push_back(live.by_type.at(type));
    return bad;
  }

  Objects live;
  const Adapter& ia = live.host.ia;
  const Zone& zone = live.host.zone;
  const Side& side = live.asking;
  DAT_LMR_TRIPLET local = side.buffer.local(0, 8);
  DAT_RMR_TRIPLET remote = side.buffer.remote(0, 8);
  Address address = ia.address();
  DAT_HANDLE created = nullptr;
  DAT_COUNT count = 0;
};
ON_EVERY_ADAPTER(Handles);

TEST_P(Handles, TellTheirType) {
  for (const auto& [type, handle] : live.by_type) {
    DAT_HANDLE_TYPE told{};
    MUST(dat_get_handle_type(handle, &told));
    EXPECT_EQ(told, type);
    EXPECT_REFUSED(dat_get_handle_type(handle, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  }
}

TEST_P(Handles, KeepAContextEach) {
  DAT_CONTEXT context = cookie(1);
  for (const auto& [type, handle] : live.by_type) {
    MUST(dat_get_consumer_context(handle, &context));
    EXPECT_EQ(context.as_64, 0U);
    MUST(dat_set_consumer_context(handle, cookie(UINT64_MAX - type)));
  }
  for (const auto& [type, handle] : live.by_type) {
    MUST(dat_get_consumer_context(handle, &context));
    EXPECT_EQ(context.as_64, UINT64_MAX - type);
    EXPECT_REFUSED(dat_get_consumer_context(handle, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  }
}

TEST_P(Handles, AreAllStaleOnceTheirAdapterHasClosed) {
  MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  live.by_type[DAT_HANDLE_TYPE_CSP] = nullptr;
  DAT_CONTEXT context{};
  DAT_HANDLE_TYPE told{};
  for (const auto& [type, stale] : live.by_type) {
    EXPECT_REFUSED(dat_get_handle_type(stale, &told), DAT_INVALID_HANDLE);
    EXPECT_REFUSED(dat_set_consumer_context(stale, context), DAT_INVALID_HANDLE);
    EXPECT_REFUSED(dat_get_consumer_context(stale, &context), DAT_INVALID_HANDLE);
  }
}

TEST_P(Handles, AreNotReusedSoon) {
  DAT_HANDLE stale = Zone(ia).free();
  for (int i = 0; i < 200; ++i) ASSERT_NE(Zone(ia).get(), stale);
}

#define EXPECT_BAD(call, ...) EXPECT_REFUSED(call, DAT_INVALID_HANDLE __VA_OPT__(, ) __VA_ARGS__)

TEST_P(Handles, AdapterCallsRefuseOthers) {
  constexpr auto kIa = DAT_INVALID_HANDLE_IA;
  const Evd& requests = live.listener.evd;
  DAT_CONN_QUAL qualifier = 0;
  DAT_SRQ_ATTR queue{4, 1, 0};
  DAT_COMM comm{AF_INET, SOCK_STREAM, 0};
  const DAT_EP_ATTR attributes = endpoint_attributes(ia);
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_IA)) {
    EXPECT_BAD(dat_ia_query(bad, &created, 0, nullptr, 0, nullptr), kIa);
    EXPECT_BAD(dat_ia_close(bad, DAT_CLOSE_ABRUPT_FLAG), kIa);
    EXPECT_BAD(dat_pz_create(bad, &created), kIa);
    EXPECT_BAD(dat_cno_create(bad, {}, &created), kIa);
    EXPECT_BAD(dat_cno_fd_create(bad, &count, &created), kIa);
    EXPECT_BAD(dat_evd_create(bad, 4, nullptr, DAT_EVD_DTO_FLAG, &created), kIa);
    EXPECT_BAD(dat_lmr_create(bad, DAT_MEM_TYPE_VIRTUAL, {&count}, 4, zone, DAT_MEM_PRIV_ALL_FLAG, {},
                              &created, nullptr, nullptr, nullptr, nullptr),
               kIa);
    EXPECT_BAD(dat_lmr_sync_rdma_read(bad, &local, 1), kIa);
    EXPECT_BAD(dat_lmr_sync_rdma_write(bad, &local, 1), kIa);
    EXPECT_BAD(dat_ep_create(bad, zone, side.receives, side.requests, side.connection, nullptr, &created),
               kIa);
    EXPECT_BAD(dat_ep_create_with_srq(bad, zone, side.receives, side.requests, side.connection, nullptr,
                                      &attributes, &created),
               kIa);
    EXPECT_BAD(dat_psp_create(bad, 2000, requests, {}, &created), kIa);
    EXPECT_BAD(dat_psp_create_any(bad, &qualifier, requests, {}, &created), kIa);
    EXPECT_BAD(dat_rsp_create(bad, 2000, live.side.ep, requests, &created), kIa);
    EXPECT_BAD(dat_csp_create(bad, &comm, address.get(), requests, &created), kIa);
    EXPECT_BAD(dat_srq_create(bad, zone, &queue, &created), kIa);
  }
}

TEST_P(Handles, ZoneCallsRefuseOthers) {
  constexpr auto kPz = DAT_INVALID_HANDLE_PZ;
  DAT_PZ_PARAM parameters{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_PZ)) {
    EXPECT_BAD(dat_pz_query(bad, DAT_PZ_FIELD_ALL, &parameters), kPz);
    EXPECT_BAD(dat_pz_free(bad), kPz);
    EXPECT_BAD(dat_rmr_create(bad, &created), kPz);
    EXPECT_BAD(dat_rmr_create_for_ep(bad, &created), kPz);
    EXPECT_BAD(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {&count}, 4, bad, DAT_MEM_PRIV_ALL_FLAG, {}, &created,
                              nullptr, nullptr, nullptr, nullptr),
               kPz);
    if (bad == nullptr) continue;  // An endpoint may start without a zone.
    EXPECT_BAD(dat_ep_create(ia, bad, side.receives, side.requests, side.connection, nullptr, &created), kPz);
  }
}

TEST_P(Handles, RegionCallsRefuseOthers) {
  DAT_LMR_PARAM parameters{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_LMR)) {
    EXPECT_BAD(dat_lmr_query(bad, DAT_LMR_FIELD_ALL, &parameters), DAT_INVALID_HANDLE_LMR);
    EXPECT_BAD(dat_lmr_free(bad), DAT_INVALID_HANDLE_LMR);
    EXPECT_BAD(dat_lmr_create(ia, DAT_MEM_TYPE_LMR, {.for_lmr_handle = bad}, 0, zone, DAT_MEM_PRIV_ALL_FLAG,
                              {}, &created, nullptr, nullptr, nullptr, nullptr),
               DAT_INVALID_HANDLE_LMR);
  }
}

TEST_P(Handles, WindowCallsRefuseOthers) {
  constexpr auto kRmr = DAT_INVALID_HANDLE_RMR;
  DAT_RMR_PARAM parameters{};
  DAT_RMR_CONTEXT key = 0;
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_RMR)) {
    EXPECT_BAD(dat_rmr_query(bad, DAT_RMR_FIELD_ALL, &parameters), kRmr);
    EXPECT_BAD(dat_rmr_bind(bad, side.buffer, &local, DAT_MEM_PRIV_ALL_FLAG, {}, side.ep, {}, {}, &key),
               kRmr);
    EXPECT_BAD(dat_rmr_free(bad), kRmr);
  }
}

TEST_P(Handles, EvdCallsRefuseOthers) {
  DAT_EVD_PARAM parameters{};
  DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
  DAT_CONN_QUAL qualifier = 0;
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_EVD)) {
    EXPECT_BAD(dat_evd_query(bad, DAT_EVD_FIELD_ALL, &parameters));
    EXPECT_BAD(dat_evd_resize(bad, 8));
    EXPECT_BAD(dat_evd_dequeue(bad, &event));
    EXPECT_BAD(dat_evd_wait(bad, 0, 1, &event, &count));
    EXPECT_BAD(dat_evd_post_se(bad, &event));
    EXPECT_BAD(dat_evd_enable(bad));
    EXPECT_BAD(dat_evd_disable(bad));
    EXPECT_BAD(dat_evd_set_unwaitable(bad));
    EXPECT_BAD(dat_evd_clear_unwaitable(bad));
    EXPECT_BAD(dat_evd_modify_cno(bad, live.cno));
    EXPECT_BAD(dat_evd_free(bad));
    EXPECT_BAD(dat_psp_create_any(ia, &qualifier, bad, {}, &created), DAT_INVALID_HANDLE_EVD_CR);
    if (bad == nullptr) continue;  // An endpoint may do without any of its EVDs.
    EXPECT_BAD(dat_ep_create(ia, zone, bad, side.requests, side.connection, nullptr, &created),
               DAT_INVALID_HANDLE_EVD_RECV);
    EXPECT_BAD(dat_ep_create(ia, zone, side.receives, bad, side.connection, nullptr, &created),
               DAT_INVALID_HANDLE_EVD_REQUEST);
    EXPECT_BAD(dat_ep_create(ia, zone, side.receives, side.requests, bad, nullptr, &created),
               DAT_INVALID_HANDLE_EVD_CONN);
  }
}

TEST_P(Handles, CnoCallsRefuseOthers) {
  constexpr auto kCno = DAT_INVALID_HANDLE_CNO;
  DAT_CNO_PARAM parameters{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_CNO)) {
    EXPECT_BAD(dat_cno_query(bad, DAT_CNO_FIELD_ALL, &parameters), kCno);
    EXPECT_BAD(dat_cno_modify_agent(bad, {}), kCno);
    EXPECT_BAD(dat_cno_wait(bad, 0, &created), kCno);
    EXPECT_BAD(dat_cno_trigger(bad, &created), kCno);
    EXPECT_BAD(dat_cno_free(bad), kCno);
    if (bad == nullptr) continue;  // An EVD may do without one.
    EXPECT_BAD(dat_evd_create(ia, 4, bad, DAT_EVD_DTO_FLAG, &created), kCno);
    EXPECT_BAD(dat_evd_modify_cno(live.evd, bad), kCno);
  }
}

TEST_P(Handles, EndpointCallsRefuseOthers) {
  constexpr auto kEp = DAT_INVALID_HANDLE_EP;
  DAT_EP_PARAM parameters = side.ep.query();
  DAT_BOOLEAN idle{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_EP)) {
    EXPECT_BAD(dat_ep_query(bad, DAT_EP_FIELD_ALL, &parameters), kEp);
    EXPECT_BAD(dat_ep_modify(bad, DAT_EP_FIELD_EP_ATTR_QOS, &parameters), kEp);
    EXPECT_BAD(dat_ep_get_status(bad, &parameters.ep_state, &idle, &idle), kEp);
    EXPECT_BAD(dat_ep_recv_query(bad, &count, &count), kEp);
    EXPECT_BAD(dat_ep_set_watermark(bad, 1, 2), kEp);
    EXPECT_BAD(dat_ep_connect(bad, address.get(), 2000, 1000, 0, nullptr, {}, {}), kEp);
    EXPECT_BAD(dat_ep_dup_connect(bad, side.ep, 1000, 0, nullptr, {}), kEp);
    EXPECT_BAD(dat_ep_dup_connect(side.ep, bad, 1000, 0, nullptr, {}), kEp);
    EXPECT_BAD(dat_ep_common_connect(bad, address.get(), 1000, 0, nullptr), kEp);
    EXPECT_BAD(dat_ep_disconnect(bad, DAT_CLOSE_ABRUPT_FLAG), kEp);
    EXPECT_BAD(dat_ep_reset(bad), kEp);
    EXPECT_BAD(dat_ep_free(bad), kEp);
    EXPECT_BAD(dat_cr_accept(live.by_type.at(DAT_HANDLE_TYPE_CR), bad, 0, nullptr), kEp);
    EXPECT_BAD(dat_rsp_create(ia, 2000, bad, live.listener.evd, &created), kEp);
  }
}

TEST_P(Handles, PostsRefuseOthers) {
  constexpr auto kEp = DAT_INVALID_HANDLE_EP;
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_EP)) {
    EXPECT_BAD(dat_ep_post_recv(bad, 1, &local, {}, {}), kEp);
    EXPECT_BAD(dat_ep_post_send(bad, 1, &local, {}, {}), kEp);
    EXPECT_BAD(dat_ep_post_send_with_invalidate(bad, 1, &local, {}, {}, DAT_FALSE, 0), kEp);
    EXPECT_BAD(dat_ep_post_rdma_write(bad, 1, &local, {}, &remote, {}), kEp);
    EXPECT_BAD(dat_ep_post_rdma_read(bad, 1, &local, {}, &remote, {}), kEp);
    EXPECT_BAD(dat_ep_post_rdma_read_to_rmr(bad, &remote, {}, &remote, {}), kEp);
    EXPECT_BAD(dat_ib_post_fetch_and_add(bad, 1, &local, cookie(0), &remote, 0));
    EXPECT_BAD(dat_ib_post_cmp_and_swap(bad, 1, 2, &local, cookie(0), &remote, 0));
    EXPECT_BAD(dat_ib_post_rdma_write_immed(bad, 1, &local, cookie(0), &remote, 0, 0));
  }
}

TEST_P(Handles, ServicePointCallsRefuseOthers) {
  DAT_RSP_PARAM reserved{};
  DAT_PSP_PARAM open{};
  DAT_CSP_PARAM common{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_CSP)) {
    EXPECT_BAD(dat_csp_query(bad, DAT_CSP_FIELD_ALL, &common), DAT_INVALID_HANDLE_CSP);
    EXPECT_BAD(dat_csp_free(bad), DAT_INVALID_HANDLE_CSP);
  }
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_RSP)) {
    EXPECT_BAD(dat_rsp_query(bad, DAT_RSP_FIELD_ALL, &reserved), DAT_INVALID_HANDLE_RSP);
    EXPECT_BAD(dat_rsp_free(bad), DAT_INVALID_HANDLE_RSP);
  }
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_PSP)) {
    EXPECT_BAD(dat_psp_query(bad, DAT_PSP_FIELD_ALL, &open), DAT_INVALID_HANDLE_PSP);
    EXPECT_BAD(dat_psp_free(bad), DAT_INVALID_HANDLE_PSP);
  }
}

TEST_P(Handles, RequestCallsRefuseOthers) {
  constexpr auto kCr = DAT_INVALID_HANDLE_CR;
  DAT_CR_PARAM parameters{};
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_CR)) {
    EXPECT_BAD(dat_cr_query(bad, DAT_CR_FIELD_ALL, &parameters), kCr);
    EXPECT_BAD(dat_cr_accept(bad, live.side.ep, 0, nullptr), kCr);
    EXPECT_BAD(dat_cr_reject(bad, 0, nullptr), kCr);
    EXPECT_BAD(dat_cr_handoff(bad, live.listener.contact.qualifier), kCr);
  }
}

TEST_P(Handles, SharedQueueCallsRefuseOthers) {
  constexpr auto kSrq = DAT_INVALID_HANDLE_SRQ;
  DAT_SRQ_PARAM parameters{};
  const DAT_EP_ATTR attributes = endpoint_attributes(ia);
  for (DAT_HANDLE bad : bad_handles(DAT_HANDLE_TYPE_SRQ)) {
    EXPECT_BAD(dat_srq_query(bad, DAT_SRQ_FIELD_ALL, &parameters), kSrq);
    EXPECT_BAD(dat_srq_post_recv(bad, 1, &local, {}), kSrq);
    EXPECT_BAD(dat_srq_resize(bad, 8), kSrq);
    EXPECT_BAD(dat_srq_set_lw(bad, 1), kSrq);
    EXPECT_BAD(dat_srq_free(bad), kSrq);
    EXPECT_BAD(dat_ep_create_with_srq(ia, zone, side.receives, side.requests, side.connection, bad,
                                      &attributes, &created),
               kSrq);
  }
}

TEST_P(Handles, OfAnotherAdapterAreRefused) {
  const Objects other(adapter_name());
  DAT_CONN_QUAL qualifier = 0;
  EXPECT_BAD(dat_evd_create(ia, 4, other.cno, DAT_EVD_DTO_FLAG, &created), DAT_INVALID_HANDLE_CNO);
  EXPECT_BAD(dat_ep_create(ia, other.zone, side.receives, side.requests, side.connection, nullptr, &created),
             DAT_INVALID_HANDLE_PZ);
  EXPECT_BAD(dat_ep_create(ia, zone, other.side.receives, side.requests, side.connection, nullptr, &created),
             DAT_INVALID_HANDLE_EVD_RECV);
  EXPECT_BAD(dat_psp_create_any(ia, &qualifier, other.listener.evd, {}, &created), DAT_INVALID_HANDLE_EVD_CR);
  EXPECT_BAD(dat_cr_accept(live.by_type.at(DAT_HANDLE_TYPE_CR), other.side.ep, 0, nullptr),
             DAT_INVALID_HANDLE_EP);
}

}  // namespace
}  // namespace support
