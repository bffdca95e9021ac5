// The habits of real MPI stacks and test programs, where no other test has them already.
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"

namespace support {
namespace {

ADAPTER_SUITE(Mvapich, HostTest);
ADAPTER_SUITE(OpenMpi, HostTest);
ADAPTER_SUITE(NetPipe, HostTest);
ADAPTER_SUITE(Pscom, HostTest);
ADAPTER_SUITE(Dtest, HostTest);

DAT_EP_ATTR unsignalled_attributes(const Adapter& ia, DAT_COUNT depth) {
  DAT_EP_ATTR attributes = endpoint_attributes(ia, depth);
  attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
  attributes.max_rdma_read_iov = 0;
  attributes.max_rdma_write_iov = 0;
  attributes.srq_soft_hw = 0;
  return attributes;
}

TEST_P(Mvapich, CopiesOnlySixteenBytesOfAnAddress) {
  const Listener listener(ia);
  const Memory pages(2 * getpagesize());
  ASSERT_EQ(mprotect(pages.data() + getpagesize(), getpagesize(), PROT_NONE), 0);
  // Where an address is longer, what follows the 16 bytes is whatever the program had there.
  const size_t readable = ia.address().is_ipv4() ? 16 : sizeof(Address);
  uint8_t* copy = pages.data() + getpagesize() - readable;
  std::memset(copy, 0xee, readable);
  std::memcpy(copy, listener.contact.address.get(), 16);

  const Side client(host);
  const Side server(host);
  MUST(dat_ep_connect(client.ep, reinterpret_cast<sockaddr*>(copy), listener.contact.qualifier,
                      DAT_TIMEOUT_INFINITE, 0, nullptr, {}, {}));
  complete_connection(client, listener.evd, server);
}

TEST_P(Mvapich, ListensOnQualifiersTheSizeOfAPid) {
  const Evd requests(ia, DAT_EVD_CR_FLAG);
  for (DAT_CONN_QUAL qualifier : {300, 64'600, 65'536, 131'072, 1'000'000, 4'194'304 + 1024}) {
    Handle psp(dat_psp_free);
    DAT_RETURN result = 0;
    while ((result = dat_psp_create(ia, qualifier, requests, {}, psp.out())) != DAT_SUCCESS) {
      ASSERT_EQ(DAT_GET_TYPE(result), DAT_CONN_QUAL_IN_USE) << qualifier;
      qualifier += 1024;
    }
    const Side client(host);
    const Side server(host);
    client.ep.connect({ia.address(), qualifier});
    const auto arrival = requests.expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    EXPECT_EQ(arrival.conn_qual, qualifier);
    server.ep.accept(arrival.cr_handle);
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }
}

TEST_P(Mvapich, GetsCompletionsAndRdmaFromItsOddAttributes) {
  DAT_EP_ATTR attributes = unsignalled_attributes(ia, 64);
  attributes.max_recv_iov = attributes.max_request_iov = std::min(20, ia.limits().max_iov_segments_per_dto);
  const Pair pair(host, {.attributes = &attributes});
  transfer(pair.active, pair.passive);
  const Side& side = pair.active;
  side.ep.write(side.buffer.local(), pair.passive.buffer.remote(), 1);
  side.ep.read(side.buffer.local(), pair.passive.buffer.remote(), 2);
  side.requests.expect_completion(1);
  side.requests.expect_completion(2);
}

TEST_P(Mvapich, ResolvesCrossingConnects) {
  const Host other(adapter_name());
  const Listener lower_listener(ia);
  const Listener higher_listener(other.ia);
  const Side lower(host);
  const Side higher(other);
  lower.ep.connect(higher_listener.contact, "0000");
  higher.ep.connect(lower_listener.contact, "0001");

  DAT_CR_HANDLE request = lower_listener.evd.expect_request();
  EXPECT_REFUSED(dat_cr_accept(request, lower.ep, 0, nullptr), DAT_INVALID_STATE);
  MUST(dat_cr_reject(higher_listener.evd.expect_request(), 0, nullptr));
  lower.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  MUST(dat_ep_reset(lower.ep));
  lower.ep.accept(request, "0000");

  // The size of the private data is all that tells it which side it was.
  EXPECT_EQ(private_data_of(lower.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)), "");
  EXPECT_TRUE(
      private_data_of(higher.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)).starts_with("0000"));
  transfer(lower, higher);
}

TEST_P(Mvapich, CancelsItsAcceptingThreadAndFreesThatEvd) {
  Listener listener(ia);
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  BackgroundCall acceptor([&] {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    return dat_evd_wait(listener.evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining);
  });
  EXPECT_TRUE(acceptor.cancel());
  listener.psp.free();
  listener.evd.free();
  zone.free();
  MUST(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

TEST_P(Mvapich, FreesRegionsUnderPostedReceivesAndThenEverythingElse) {
  Pair pair(host);
  const std::array sides{&pair.active, &pair.passive};
  for (Side* side : sides) {
    for (uint64_t i = 0; i < 10; ++i) side->ep.receive(side->buffer.local(), i);
    side->buffer.free();
  }
  for (Side* side : sides) side->ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  for (Side* side : sides) {
    side->connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    side->ep.free();
    for (Evd* evd : {&side->receives, &side->requests, &side->connection}) evd->free();
  }
  zone.free();
  MUST(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

bool is_local_interface(const Address& address) {
  ifaddrs* interfaces = nullptr;
  check_system_call(getifaddrs(&interfaces) == 0, "getifaddrs");
  const auto ip_of = [](const sockaddr* of) {
    return reinterpret_cast<const sockaddr_in*>(of)->sin_addr.s_addr;
  };
  bool found = false;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    found = found || ip_of(each->ifa_addr) == ip_of(address.get());
  }
  freeifaddrs(interfaces);
  return found;
}

TEST_P(OpenMpi, FindsTheInterfaceOfAnAddressAndOverwritesItsPort) {
  SKIP_UNLESS(ia.address().is_ipv4());
  EXPECT_TRUE(is_local_interface(ia.address()));
  const Listener listener(ia);
  for (const uint16_t port : {uint16_t{0}, static_cast<uint16_t>(listener.contact.qualifier)}) {
    Contact edited = listener.contact;
    edited.address.bytes.sin6_port = port;
    const Side client(host);
    const Side server(host);
    client.ep.connect(edited);
    complete_connection(client, listener.evd, server);
  }
}

TEST_P(OpenMpi, PassesQueriedAttributesBackAndSendsBeforeThePeerHasPosted) {
  const Side side(host);
  DAT_EP_ATTR attributes = Endpoint(zone, side.receives, side.requests, side.connection).query().ep_attr;
  attributes.max_recv_dtos = 8;
  attributes.max_request_dtos = 76;
  const Pair pair(host, {.attributes = &attributes});
  MUST(dat_evd_resize(pair.passive.receives, 1024));
  pair.active.ep.send(pair.active.buffer.local(0, 36), 1);
  pair.passive.ep.receive(pair.passive.buffer.local(), 2);
  // It reads a completion's endpoint through the connection member of the union.
  EXPECT_EQ(pair.passive.receives.next().event_data.connect_event_data.ep_handle, pair.passive.ep.get());
}

TEST_P(OpenMpi, TakesACompletedWriteAsArrivedWhenAnotherEndpointSaysSo) {
  const Pair data(host, {.buffer_size = 1 << 20});
  const Pair control(host);
  data.active.buffer.fill(1);
  data.active.ep.write(data.active.buffer.local(), data.passive.buffer.remote(), 1);
  data.active.requests.expect_completion(1);
  transfer(control.active, control.passive);
  EXPECT_TRUE(data.passive.buffer.holds(1));
}

TEST_P(OpenMpi, IgnoresARefusedTeardownAndCarriesOn) {
  Pair pair(host);
  const Listener listener(ia);
  EXPECT_REFUSED(dat_evd_free(pair.active.receives), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_evd_free(listener.evd), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_pz_free(zone), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
  transfer(pair.passive, pair.active);
  pair.active.buffer.free();
}

TEST_P(NetPipe, FillsQueuesOfFiftyThousandOnShortEvds) {
  constexpr DAT_COUNT kDepth = 50'000;
  SKIP_UNLESS(ia.limits().max_dto_per_ep >= kDepth);
  const DAT_EP_ATTR attributes = unsignalled_attributes(ia, kDepth);
  const Cno cno(ia);
  const Pair pair(host, {.evd_length = 1024, .attributes = &attributes, .cno = cno});
  const int messages = scaled(5000, kDepth);
  for (int i = 0; i < kDepth; ++i) MUST(dat_ep_post_recv(pair.passive.ep, 0, nullptr, cookie(i), {}));
  for (int i = 1; i < messages; ++i) {
    MUST(dat_ep_post_send(pair.active.ep, 0, nullptr, {},
                          DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG));
  }
  MUST(dat_ep_post_send(pair.active.ep, 0, nullptr, cookie(1), {}));
  pair.active.requests.expect_completion(1);

  disconnect(pair.active, pair.passive);
  for (int i = 0; i < kDepth; ++i) {
    pair.passive.receives.expect_completion(i, i < messages ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
  }
  EXPECT_FALSE(ia.async_evd().dequeue());
}

TEST_P(NetPipe, WatchesTheLastByteOfAReceiveAndDequeuesOnce) {
  const Pair pair(host, {.depth = 256});
  const size_t last = pair.active.buffer.size() - 1;
  const Side* from = &pair.active;
  const Side* to = &pair.passive;
  const Buffer source(zone, last + 1);
  for (unsigned round = 0; round < 50; ++round, std::swap(from, to)) {
    to->buffer.clear();
    to->ep.receive(to->buffer.local(), 0);
    source.fill(round);
    from->ep.send(source.local(), 0, DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG);
    ASSERT_TRUE(eventually([&] { return to->buffer.byte(last) != 0; }));
    ASSERT_TRUE(to->buffer.holds(round));
    to->receives.dequeue();
  }
}

TEST_P(NetPipe, FreesInTheWrongOrderAndClosesAbruptly) {
  const Cno cno(ia);
  const Listener listener(ia);
  Pair pair(host, {.cno = cno});
  disconnect(pair.active, pair.passive);
  pair.active.ep.free();
  EXPECT_REFUSED(dat_pz_free(zone), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_evd_free(listener.evd), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_evd_free(ia.async_evd()), DAT_INVALID_STATE);
  EXPECT_REFUSED(dat_cno_free(cno), DAT_INVALID_STATE);
  MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

TEST_P(Pscom, FreesRegionsAfterTheAdapterHasClosed) {
  const Buffer cached(zone, 4096);
  const Listener listener(ia);
  MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  EXPECT_REFUSED(dat_lmr_free(cached), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_LMR);
}

TEST_P(Pscom, ReusesOneAsyncEvdVariableAcrossFailedOpens) {
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_HANDLE opened = nullptr;
  for (std::string name : {"no-such-adapter", "ofa-v2-mthca0-1", "ofa-v2-ehca0-2"}) {
    ASSERT_NE(dat_ia_open(name.data(), 16, &async_evd, &opened), DAT_SUCCESS);
  }
  std::string name = adapter_name();
  MUST(dat_ia_open(name.data(), 16, &async_evd, &opened));
  MUST(dat_ia_close(opened, DAT_CLOSE_ABRUPT_FLAG));
}

TEST_P(Dtest, IsNotHeldToDeclaredSizesOrToLocalReadPrivilege) {
  DAT_EP_ATTR attributes = endpoint_attributes(ia);
  attributes.max_message_size = 0;
  attributes.max_rdma_size = 64;
  const Pair pair(host, {.attributes = &attributes});
  const Buffer writable(zone, 4096, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  writable.fill(1);
  pair.active.ep.write(writable.local(), pair.passive.buffer.remote(0, 8), 1);
  pair.active.requests.expect_completion(1);
  EXPECT_TRUE(pair.passive.buffer.holds(1));
  transfer(pair.active, pair.passive, 4096);
}

}  // namespace
}  // namespace support
