// Handles, the way of a call to its provider, and return codes in words.
#include <set>

#include "test/registry/forwarded_calls.h"
#include "test/registry/harness.h"
#include "test/registry/stub_provider.h"

namespace {

struct Call {
  const char* name;
  DAT_RETURN (*invoke)(DAT_HANDLE first);  // Every other argument is zero.
  DAT_RETURN answer;
  DAT_RETURN_SUBTYPE subtype;
};

template <class... Rest>
DAT_RETURN with_zeros(DAT_RETURN (*function)(DAT_HANDLE, Rest...), DAT_HANDLE first) {
  return function(first, Rest{}...);
}

#define CALL(call, subtype) \
  Call{#call, [](DAT_HANDLE first) { return with_zeros(dat_##call, first); }, STUB_ANSWER(call), subtype},
constexpr Call kCalls[] = {FORWARDED_CALLS(CALL)};

// The table also has two words of data, and slots for open, close, relatedness and extensions.
static_assert(std::size(kCalls) == sizeof(DAT_PROVIDER) / sizeof(void*) - 6);

bool takes_adapter(const Call& call) { return call.subtype == DAT_INVALID_HANDLE_IA; }
bool takes_anything(const Call& call) { return call.subtype == DAT_INVALID_HANDLE1; }

void with_adapter(const std::function<void(const Opened&)>& body) {
  with_conf(stub_line("a"), [&] { body(must_open("a")); });
}

TEST(Dispatch, EachCallReachesItsOwnSlot) {
  with_adapter([](const Opened& a) {
    for (const Call& call : kCalls) {
      EXPECT_EQ(call.invoke(takes_adapter(call) ? a.ia : a.evd), call.answer) << call.name;
      EXPECT_EQ(call.invoke(a.ia) == call.answer, takes_adapter(call) || takes_anything(call)) << call.name;
    }
  });
}

TEST(Dispatch, NullSmallAndMisplacedHandlesAreRefused) {
  with_adapter([](const Opened& a) {
    const Opened closed = must_open("a");
    MUST(dat_ia_close(closed.ia, DAT_CLOSE_DEFAULT));
    for (const Call& call : kCalls) {
      SCOPED_TRACE(call.name);
      for (DAT_HANDLE bad : {DAT_HANDLE_NULL, closed.ia, DAT_UL_TO_IA_HANDLE(0xdead)})
        EXPECT_REFUSED(call.invoke(bad), DAT_INVALID_HANDLE, call.subtype);
      if (!takes_anything(call))
        EXPECT_REFUSED(call.invoke(takes_adapter(call) ? a.evd : a.ia), DAT_INVALID_HANDLE, call.subtype);
    }
    for (DAT_HANDLE bad : {DAT_HANDLE_NULL, closed.ia, a.evd})
      EXPECT_REFUSED(dat_ia_close(bad, DAT_CLOSE_DEFAULT), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
  });
}

TEST(Dispatch, AnAdapterIndexInALaterArgumentIsRefused) {
  with_adapter([](const Opened& a) {
    DAT_HANDLE ok = a.evd;
    EXPECT_REFUSED(dat_ep_create(a.ia, a.ia, ok, ok, ok, nullptr, &ok), DAT_INVALID_HANDLE,
                   DAT_INVALID_HANDLE_PZ);
    EXPECT_REFUSED(dat_ep_create(a.ia, ok, a.ia, ok, ok, nullptr, &ok), DAT_INVALID_HANDLE,
                   DAT_INVALID_HANDLE_EVD_RECV);
    EXPECT_REFUSED(dat_ep_create(a.ia, ok, ok, ok, a.ia, nullptr, &ok), DAT_INVALID_HANDLE,
                   DAT_INVALID_HANDLE_EVD_CONN);
    EXPECT_REFUSED(dat_psp_create(a.ia, 1, a.ia, DAT_PSP_CONSUMER_FLAG, &ok), DAT_INVALID_HANDLE,
                   DAT_INVALID_HANDLE_EVD_CR);
    EXPECT_REFUSED(dat_evd_modify_cno(ok, a.ia), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CNO);
    EXPECT_REFUSED(dat_cr_accept(ok, a.ia, 0, nullptr), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
  });
}

TEST(Dispatch, OpenRefusesNullArgumentsAndEndlessNames) {
  with_conf(stub_line("a"), [] {
    char name[] = "a";
    DAT_HANDLE out = nullptr;
    EXPECT_REFUSED(dat_ia_open(nullptr, 8, &out, &out), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
    EXPECT_REFUSED(try_open(std::string(256, 'n')).status, DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
    EXPECT_REFUSED(dat_ia_open(name, 8, nullptr, &out), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    EXPECT_REFUSED(dat_ia_open(name, 8, &out, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  });
}

TEST(AdapterHandles, AreTheLowestFreeIndexAndTranslateBothWays) {
  with_adapter([](const Opened& first) {
    const Opened second = must_open("a");
    EXPECT_EQ(DAT_IA_HANDLE_TO_UL(first.ia), 1U);
    EXPECT_EQ(DAT_IA_HANDLE_TO_UL(second.ia), 2U);
    DAT_IA_HANDLE other = nullptr;
    MUST(dats_get_ia_handle(second.ia, &other));
    EXPECT_EQ(other, second.evd);
    MUST(dats_get_ia_handle(second.evd, &other));
    EXPECT_EQ(other, second.ia);
    MUST(dat_ia_close(first.ia, DAT_CLOSE_DEFAULT));
    for (DAT_HANDLE bad : {DAT_HANDLE_NULL, first.ia, first.evd})
      EXPECT_REFUSED(dats_get_ia_handle(bad, &other), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
    EXPECT_EQ(must_open("a").ia, first.ia);
  });
}

TEST(AdapterHandles, RunOutCleanlyAndComeBack) {
  with_adapter([](const Opened& first) {
    for (int open = 1; open < 4096; ++open) must_open("a");
    EXPECT_REFUSED(try_open("a").status, DAT_INSUFFICIENT_RESOURCES);
    MUST(dat_ia_close(first.ia, DAT_CLOSE_DEFAULT));
    must_open("a");
  });
}

TEST(Extensions, AreReachedOnceAProviderHasReportedThem) {
  with_conf(stub_line("plain", "plain") + stub_line("a"), [] {
    EXPECT_REFUSED(dat_ib_start_counter(must_open("plain").ia, DCNT_IA_CM), DAT_NOT_IMPLEMENTED);
    const Opened a = must_open("a");
    EXPECT_EQ(dat_ib_start_counter(a.ia, DCNT_IA_DIAG), DAT_RETURN{DCNT_IA_DIAG});
    EXPECT_EQ(dat_ib_print_counters(a.evd, 7, 0), 7U);
    EXPECT_REFUSED(dat_ib_print_counters(nullptr, 7, 0), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
    EXPECT_REFUSED(dat_ib_print_counters(99, 7, 0), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
  });
}

TEST(Extensions, AQueryHoldsItsProviderUntilItIsClosed) {
  with_conf(stub_line("a") + stub_line("gone", "absent"), [] {
    DAT_HANDLE query = nullptr;
    EXPECT_REFUSED(dat_ib_open_query("typo", &query, 0, nullptr, 0, nullptr), DAT_PROVIDER_NOT_FOUND);
    EXPECT_REFUSED(dat_ib_open_query(nullptr, &query, 0, nullptr, 0, nullptr), DAT_INVALID_PARAMETER);
    EXPECT_REFUSED(dat_ib_open_query("a", nullptr, 0, nullptr, 0, nullptr), DAT_INVALID_PARAMETER);
    EXPECT_REFUSED(dat_ib_open_query("gone", &query, 0, nullptr, 0, nullptr), DAT_INVALID_ADDRESS);
    EXPECT_FALSE(stub_is_loaded());
    MUST(dat_ib_open_query("a", &query, 0, nullptr, 0, nullptr));
    EXPECT_TRUE(stub_is_loaded());
    MUST(dat_ib_close_query(query));
    EXPECT_FALSE(stub_is_loaded());
    EXPECT_REFUSED(dat_ib_close_query(query), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
  });
}

TEST(ErrorText, EveryCodeHasItsOwn) {
  std::set<std::string> texts;
  const char* major = nullptr;
  const char* minor = nullptr;
  const auto add = [&](DAT_RETURN code, const char*& text) {
    MUST(dat_strerror(code, &major, &minor));
    EXPECT_TRUE(texts.insert(text).second) << text;
  };
  for (DAT_RETURN type = DAT_SUCCESS; type <= DAT_COMM_NOT_SUPPORTED; type += DAT_ABORT) add(type, major);
  add(DAT_NOT_IMPLEMENTED, major);
  add(DAT_EXTENSION_BASE, major);
  for (DAT_RETURN subtype = 0; subtype <= DAT_THREAD_SAFETY_NOT_FOUND; ++subtype) add(subtype, minor);

  MUST(dat_strerror(0x800a0064, &major, &minor));
  EXPECT_STREQ(major, "DAT_PROVIDER_NOT_FOUND");
  EXPECT_STREQ(minor, "DAT_NAME_NOT_REGISTERED");
  MUST(dat_strerror(DAT_QUEUE_EMPTY, &major, &minor));
  EXPECT_STREQ(minor, "");
  MUST(dat_strerror(DAT_QUEUE_FULL, &major, nullptr));
  EXPECT_STREQ(major, "DAT_QUEUE_FULL");
}

TEST(ErrorText, AnUnknownCodeIsRefusedButStillPrintable) {
  const char* major = nullptr;
  const char* minor = nullptr;
  EXPECT_REFUSED(dat_strerror(0x12340999, &major, &minor), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  EXPECT_STREQ(major, "unknown type");
  EXPECT_STREQ(minor, "unknown subtype");
  EXPECT_REFUSED(dat_strerror(0, nullptr, &minor), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

}  // namespace
