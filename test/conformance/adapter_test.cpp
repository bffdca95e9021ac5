// Opening, querying and closing an adapter.
#include "test/support/adapter_test.h"

#include <unistd.h>

#include "test/support/background_call.h"
#include "test/support/process.h"

namespace support {
namespace {

ADAPTER_SUITE(Opening, AdapterTest);
ADAPTER_SUITE(Adapters, HostTest);

TEST_P(Opening, GivesAnAsynchronousEvdOfTheLengthAsked) {
  const Adapter ia(adapter_name(), 100);
  const DAT_EVD_PARAM evd = ia.async_evd().query();
  EXPECT_GE(evd.evd_qlen, 100);
  EXPECT_EQ(evd.ia_handle, ia.get());
  EXPECT_NE(evd.evd_flags & DAT_EVD_ASYNC_FLAG, 0);
  DAT_EVD_HANDLE queried = nullptr;
  MUST(dat_ia_query(ia, &queried, 0, nullptr, 0, nullptr));
  EXPECT_EQ(queried, ia.async_evd().get());
}

TEST_P(Opening, WorksWhetherOrNotThreadSafetyIsAskedFor) {
  std::string name = adapter_name();
  for (const DAT_BOOLEAN thread_safe : {DAT_FALSE, DAT_TRUE}) {
    DAT_EVD_HANDLE async_evd = nullptr;
    DAT_IA_HANDLE ia = nullptr;
    MUST(dat_ia_openv(name.data(), 8, &async_evd, &ia, 2, 0, thread_safe));
    MUST(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  }
}

TEST_P(Opening, RefusesBadArguments) {
  std::string name = adapter_name();
  std::string unknown = "no-such-adapter";
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  EXPECT_REFUSED(dat_ia_openv(unknown.data(), 8, &evd, &ia, 2, 0, DAT_FALSE), DAT_PROVIDER_NOT_FOUND,
                 DAT_NAME_NOT_REGISTERED);
  EXPECT_REFUSED(dat_ia_openv(name.data(), 8, &evd, &ia, 3, 0, DAT_FALSE), DAT_PROVIDER_NOT_FOUND);
  EXPECT_REFUSED(dat_ia_open(nullptr, 8, &evd, &ia), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  EXPECT_REFUSED(dat_ia_open(name.data(), -1, &evd, &ia), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_ia_open(name.data(), 8, nullptr, &ia), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_REFUSED(dat_ia_open(name.data(), 8, &evd, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_ib_open_query(nullptr, &ia, 0, nullptr, 0, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG1);
  EXPECT_REFUSED(dat_ib_open_query(name.data(), nullptr, 0, nullptr, 0, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_ib_open_query(name.data(), &ia, DAT_IA_FIELD_ALL, nullptr, 0, nullptr),
                 DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_open_query(name.data(), &ia, 0, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr),
                 DAT_INVALID_PARAMETER);
  EXPECT_REFUSED(dat_ib_close_query(nullptr), DAT_INVALID_HANDLE);
}

TEST_P(Opening, WithAnEvdSaidToExistGivesNoNewOne) {
  std::string name = adapter_name();
  DAT_EVD_HANDLE async_evd = DAT_EVD_ASYNC_EXISTS;
  DAT_IA_HANDLE ia = nullptr;
  MUST(dat_ia_open(name.data(), 8, &async_evd, &ia));
  EXPECT_EQ(async_evd, DAT_EVD_OUT_OF_SCOPE);
  MUST(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

TEST_P(Opening, TwiceGivesIndependentAdapters) {
  Host first(adapter_name());
  const Host second(adapter_name());
  EXPECT_NE(first.ia.get(), second.ia.get());
  {
    const Pair across(first, second);
    transfer(across.active, across.passive);
    transfer(across.passive, across.active);
  }
  const Pair within(second);
  first.ia.free();
  transfer(within.active, within.passive);
}

TEST_P(Opening, AndAWholeJobPrintNothing) {
  const Capture output(STDOUT_FILENO);
  const Capture errors(STDERR_FILENO);
  {
    const Host host(adapter_name());
    const Pair pair(host);
    pair.passive.ep.receive(pair.passive.buffer.local(), 1);
    transfer(pair.passive, pair.active);
    disconnect(pair.active, pair.passive);
  }
  EXPECT_EQ(output.text() + errors.text(), "");
}

TEST_P(Opening, ForAQueryStartsNoThreadAndGivesTheSameAttributes) {
  std::string name = adapter_name();
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
  DAT_IA_HANDLE query = nullptr;
  const size_t threads = thread_count();
  MUST(dat_ib_open_query(name.data(), &query, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
  EXPECT_LE(thread_count(), threads);
  ASSERT_NE(limits.ia_address_ptr, nullptr);

  const Adapter ia(name);
  EXPECT_STREQ(limits.adapter_name, ia.limits().adapter_name);
  EXPECT_EQ(limits.max_dto_per_ep, ia.limits().max_dto_per_ep);
  EXPECT_EQ(provider.max_private_data_size, ia.provider().max_private_data_size);
  EXPECT_EQ(provider.num_provider_specific_attr, ia.provider().num_provider_specific_attr);
  MUST(dat_ib_close_query(query));
  EXPECT_REFUSED(dat_ib_close_query(query), DAT_INVALID_HANDLE);
}

// Whether any aligned word still holds the poison.
bool has_unset_word(const void* field, size_t size, uint8_t poison) {
  const std::string_view bytes(static_cast<const char*>(field), size);
  for (size_t offset = 0; offset + 4 <= size; offset += 4) {
    if (bytes.substr(offset, 4) == std::string(4, static_cast<char>(poison))) return true;
  }
  return false;
}

void expect_every_field_set(const std::function<void(DAT_IA_ATTR*, DAT_PROVIDER_ATTR*)>& query) {
  constexpr uint8_t kPoison = 0xa5;
  const Memory limits(sizeof(DAT_IA_ATTR));
  const Memory provider(sizeof(DAT_PROVIDER_ATTR));
  std::memset(limits.data(), kPoison, limits.size());
  std::memset(provider.data(), kPoison, provider.size());
  query(reinterpret_cast<DAT_IA_ATTR*>(limits.data()), reinterpret_cast<DAT_PROVIDER_ATTR*>(provider.data()));
  EXPECT_FALSE(has_unset_word(limits.data(), limits.size(), kPoison));
  EXPECT_FALSE(has_unset_word(provider.data(), provider.size(), kPoison));
}

TEST_P(Opening, ForAQuerySetsEveryField) {
  expect_every_field_set([](DAT_IA_ATTR* limits, DAT_PROVIDER_ATTR* provider) {
    DAT_IA_HANDLE query = nullptr;
    MUST(dat_ib_open_query(adapter_name().c_str(), &query, DAT_IA_FIELD_ALL, limits, DAT_PROVIDER_FIELD_ALL,
                           provider));
    MUST(dat_ib_close_query(query));
  });
}

TEST_P(Adapters, QuerySetsEveryField) {
  expect_every_field_set([this](DAT_IA_ATTR* limits, DAT_PROVIDER_ATTR* provider) {
    MUST(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, limits, DAT_PROVIDER_FIELD_ALL, provider));
  });
}

TEST_P(Adapters, QueryDescribesAUsableProvider) {
  EXPECT_STRNE(ia.limits().adapter_name, "");
  EXPECT_STRNE(ia.provider().provider_name, "");
  EXPECT_EQ(ia.provider().dapl_version_major, 2U);
  EXPECT_EQ(ia.provider().dapl_version_minor, 0U);
  EXPECT_GE(ia.provider().max_private_data_size, 48);
  EXPECT_EQ(ia.provider().iov_ownership_on_return, DAT_IOV_CONSUMER);
  EXPECT_EQ(DAT_OPTIMAL_ALIGNMENT % ia.provider().optimal_buffer_alignment, 0U);
}

TEST_P(Adapters, QueryRefusesAMaskWithNowhereToPutTheAnswer) {
  EXPECT_REFUSED(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, nullptr, 0, nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG4);
  EXPECT_REFUSED(dat_ia_query(ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, nullptr),
                 DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
}

TEST_P(Adapters, NamedAttributesComeInTheOrderThatConsumersKnow) {
  const std::vector<std::string> known = {
      "DAT_IB_PROVIDER_NAME",    "DAT_IB_DEVICE_NAME",   "DAT_IB_CONNECTIVITY_MODE",
      "DAT_IB_RDMA_READ",        "DAT_IB_NODE_GUID",     "DAT_IB_GID",
      "DAT_IB_TRANSPORT_MTU",    "DAT_IB_PORT_STATUS",   "DAT_IB_PORT_NUMBER",
      "DAT_EXTENSION_INTERFACE", "DAT_IB_FETCH_AND_ADD", "DAT_IB_CMP_AND_SWAP",
      "DAT_IB_IMMED_DATA"};
  ASSERT_GE(static_cast<size_t>(ia.provider().num_provider_specific_attr), known.size());
  for (size_t i = 0; i < known.size(); ++i) EXPECT_EQ(ia.provider().provider_specific_attr[i].name, known[i]);
  EXPECT_EQ(ia.attribute("DAT_IB_PORT_STATUS"), "ACTIVE");
  EXPECT_EQ(ia.attribute("DAT_IB_NODE_GUID").size(), 19U);
  EXPECT_EQ(ia.attribute("DAT_IB_GID").size(), 39U);
  EXPECT_GE(std::stoi(ia.attribute("DAT_IB_TRANSPORT_MTU")), 256);
}

TEST_P(Adapters, ScribblingOnTheQueriedAddressChangesNothing) {
  const Listener listener(ia);
  std::memset(ia.limits().ia_address_ptr, 0x5a, sizeof(Address));
  const Side active(host);
  const Side passive(host);
  active.ep.connect(listener.contact);
  complete_connection(active, listener.evd, passive);
  transfer(active, passive);
}

TEST_P(Adapters, GracefulCloseIsRefusedWhileAnyObjectRemains) {
  const auto expect_in_use = [this] {
    EXPECT_REFUSED(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE);
  };
  expect_in_use();
  zone.free();
  Evd evd(ia, DAT_EVD_SOFTWARE_FLAG);
  expect_in_use();
  evd.free();

  MUST(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  EXPECT_REFUSED(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_HANDLE);
}

TEST_P(Adapters, CloseRefusesUnknownFlags) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "in C++ this enumeration has no third value, so UndefinedBehaviorSanitizer stops at one";
#endif
  DAT_CLOSE_FLAGS unknown{};
  std::memset(&unknown, 7, sizeof unknown);
  EXPECT_REFUSED(dat_ia_close(ia, unknown), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

TEST_P(Adapters, AbruptCloseEndsConnectionsAndRefusesRequests) {
  Host other(adapter_name());
  const Pair pair(host, other);
  const Listener listener(other.ia);
  const Side asking(host);
  asking.ep.connect(listener.contact);
  listener.evd.expect_request();

  MUST(dat_ia_close(other.ia, DAT_CLOSE_ABRUPT_FLAG));
  pair.active.connection.expect_closing();
  asking.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_P(Adapters, AbruptCloseReleasesWaiters) {
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  const Cno cno(ia);
  const Evd attached(ia, DAT_EVD_SOFTWARE_FLAG, 4, cno);
  const EvdWaiter on_data(data);
  const EvdWaiter on_errors(ia.async_evd());
  DAT_EVD_HANDLE trigger = attached;
  const BackgroundCall on_cno([&] { return dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &trigger); });

  MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  EXPECT_REFUSED(on_data.call.result(), DAT_ABORT);
  EXPECT_REFUSED(on_errors.call.result(), DAT_ABORT);
  EXPECT_REFUSED(on_cno.result(), DAT_ABORT);
  EXPECT_EQ(trigger, nullptr);
}

}  // namespace
}  // namespace support
