// The habits of real MPI stacks and test programs, where no other test has them already.
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>

#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"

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

TEST_P(Mvapich, ResolvesCrossingConnectsBetweenItsTwoThreads) {
  const Host other(adapter_name());
  const Listener lower_listener(ia);
  const Listener higher_listener(other.ia);
  const Side lower(host);
  const Side higher(other);
  lower.ep.connect(higher_listener.contact, "0000");
  higher.ep.connect(lower_listener.contact, "0001");

  std::atomic<bool> refused = false;
  Worker acceptor([&] {
    DAT_CR_HANDLE request = lower_listener.evd.expect_request();
    EXPECT_REFUSED(dat_cr_accept(request, lower.ep, 0, nullptr), DAT_INVALID_STATE);
    refused = true;
    ASSERT_TRUE(eventually([&] { return lower.ep.state() == DAT_EP_STATE_UNCONNECTED; }));
    lower.ep.accept(request, "0000");
  });
  ASSERT_TRUE(eventually([&] { return refused.load(); }));
  MUST(dat_cr_reject(higher_listener.evd.expect_request(), 0, nullptr));
  lower.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  MUST(dat_ep_reset(lower.ep));
  acceptor.join();
  // The size of the private data is all that tells it which side it was.
  EXPECT_EQ(private_data_of(lower.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)), "");
  EXPECT_TRUE(
      private_data_of(higher.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)).starts_with("0000"));
  transfer(lower, higher);
}

TEST_P(Mvapich, AcceptsOnASecondThreadWhileBothDequeueConnectionEvents) {
  constexpr int kPeers = 8;
  const Listener listener(ia);
  const Evd data(ia, DAT_EVD_DTO_FLAG);
  const Evd connections(ia, DAT_EVD_CONNECTION_FLAG);
  std::deque<Endpoint> endpoints;
  for (int i = 0; i < 2 * kPeers; ++i) endpoints.emplace_back(zone, data, data, connections);
  std::atomic<int> active = 0;
  std::atomic<int> passive = 0;
  const auto all_established = [&] {
    if (const auto event = connections.dequeue()) {
      EXPECT_EQ(event->event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
      ++(private_data_of(*event).empty() ? passive : active);
    }
    return active + passive >= 2 * kPeers;
  };
  Worker acceptor([&] {
    for (int i = 0; i < kPeers; ++i) {
      endpoints[kPeers + i].accept(listener.evd.expect_request(), "0001");
      all_established();
    }
    eventually(all_established);
  });
  for (int i = 0; i < kPeers; ++i) endpoints[i].connect(listener.contact, "0000");
  eventually(all_established);
  acceptor.join();
  EXPECT_EQ(active, kPeers);
  EXPECT_EQ(passive, kPeers);
  connections.expect_quiet();
}

// The flag is a write of its own, so this holds also on a device that keeps no order within a write.
TEST_P(Mvapich, WatchesWithNoCallForTheFlagThatClosesAnEpoch) {
  constexpr size_t kData = 128 << 10;
  const Pair pair(host, {.buffer_size = kData + sizeof(uint64_t)});
  const Side& origin = pair.active;
  const Buffer& window = pair.passive.buffer;
  for (unsigned epoch = 1; epoch <= 20; ++epoch) {
    const size_t flag_size = epoch % 2 == 0 ? sizeof(uint32_t) : sizeof(uint64_t);
    origin.buffer.fill(epoch, 0, kData);
    std::memset(origin.buffer.data() + kData, static_cast<int>(epoch), flag_size);
    origin.ep.write(origin.buffer.local(0, kData), window.remote(), 1);
    origin.ep.write(origin.buffer.local(kData, flag_size), window.remote(kData), 2,
                    DAT_COMPLETION_BARRIER_FENCE_FLAG);
    ASSERT_TRUE(eventually([&] { return window.byte(kData) == epoch; }));
    ASSERT_TRUE(window.holds(epoch, 0, kData));
    origin.requests.expect_completion(1);
    origin.requests.expect_completion(2);
  }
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

TEST_P(OpenMpi, GrowsItsCombinedEvdsWhileARequestWaitsAndOnlyEverDequeues) {
  const Evd data(ia, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, 256);
  const Evd control(ia, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, 256);
  const auto poll = [](const Evd& evd, DAT_EVENT_NUMBER number) {
    std::optional<DAT_EVENT> event;
    eventually([&] { return (event = evd.dequeue()).has_value(); });
    if (!event || event->event_number != number) fail("no " + describe_event_number(number));
    return event->event_data;
  };
  Contact contact{ia.address()};
  Handle psp(dat_psp_free);
  MUST(dat_psp_create_any(ia, &contact.qualifier, control, DAT_PSP_CONSUMER_FLAG, psp.out()));
  const Buffer identity(zone, 72);
  const Endpoint client(zone, data, data, control);
  const Endpoint server(zone, data, data, control);
  client.connect(contact, {}, event_timeout());
  DAT_CR_HANDLE request = poll(control, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
  MUST(dat_evd_resize(control, 512));
  server.accept(request);
  MUST(dat_evd_resize(data, 102 * 256));
  for (int i = 0; i < 2; ++i) poll(control, DAT_CONNECTION_EVENT_ESTABLISHED);
  identity.fill(1, 0, 36);
  if (!ia.makes_sends_wait()) server.receive(identity.local(36), 2);
  client.send(identity.local(0, 36), 1);
  if (ia.makes_sends_wait()) server.receive(identity.local(36), 2);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(poll(data, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data.status, DAT_DTO_SUCCESS);
  }
  EXPECT_TRUE(identity.holds(1, 36));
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

TEST_P(NetPipe, MakesItsPeersAddressWithGetaddrinfo) {
  SKIP_UNLESS(ia.address().is_ipv4());
  const Listener listener(ia);
  const Side client(host);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET};
  addrinfo* found = nullptr;
  ASSERT_EQ(getaddrinfo(ipv4_text(ia.address()).c_str(), nullptr, &hints, &found), 0);
  const DAT_RETURN result = dat_ep_connect(client.ep, found->ai_addr, listener.contact.qualifier,
                                           DAT_TIMEOUT_INFINITE, 0, nullptr, {}, {});
  freeaddrinfo(found);
  MUST(result);
  complete_connection(client, listener.evd, Side(host));
}

TEST_P(NetPipe, RegistersABufferAgainAndAsksForNoRemoteKey) {
  const Pair pair(host);
  const Side& side = pair.active;
  DAT_LMR_TRIPLET segment = side.buffer.local();
  Handle again(dat_lmr_free);
  MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {side.buffer.data()}, side.buffer.size(), zone,
                      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, again.out(), &segment.lmr_context, nullptr,
                      nullptr, nullptr));
  side.buffer.fill(1);
  side.ep.write(segment, pair.passive.buffer.remote(), 1);
  side.requests.expect_completion(1);
  EXPECT_TRUE(pair.passive.buffer.holds(1));
}

TEST_P(NetPipe, FillsQueuesOfFiftyThousandOnShortEvds) {
  constexpr DAT_COUNT kDepth = 50'000;
  // NetPIPE asks for this whatever max_dto_per_ep says, which may be the limit of datagram endpoints.
  SKIP_UNLESS(ia.makes_sends_wait() || ia.limits().max_dto_per_ep >= kDepth);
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

TEST_P(NetPipe, WatchesTheLastByteOfAWriteAndReusesItsBufferWithNoCompletion) {
  const DAT_EP_ATTR attributes = unsignalled_attributes(ia, 256);
  const Pair pair(host, {.buffer_size = 65536, .attributes = &attributes});
  const Buffer& source = pair.active.buffer;
  const Buffer& target = pair.passive.buffer;
  const size_t last = source.size() - 1;
  const bool in_order = ia.supports("DAT_IB_DATA_IN_ORDER");
  for (unsigned round = 1; round <= 50; ++round) {
    source.fill(round, 0, last);
    source.data()[last] = round;
    pair.active.ep.write(source.local(), target.remote(), 0,
                         DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG);
    ASSERT_TRUE(eventually([&] { return target.byte(last) == round; }));
    const auto whole = [&] { return target.holds(round, 0, last); };
    ASSERT_TRUE(in_order ? whole() : eventually(whole));
  }
  pair.active.requests.expect_quiet();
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

TEST_P(Pscom, SwapsKeysAsPrivateDataAndUsesOnlyRdmaOnDefaultEndpoints) {
  constexpr size_t kSlots = 16;
  constexpr size_t kSlotSize = 16 << 10;
  struct Peer {
    explicit Peer(const Host& host)
        : data(host.ia, DAT_EVD_DTO_FLAG, kSlots),
          control(host.ia, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, kSlots),
          ring(host.zone, kSlots * kSlotSize),
          ep(host.zone, data, data, control) {}
    std::string greeting() const {
      const std::array<DAT_RMR_TRIPLET, 2> keys{ring.remote(), ring.remote()};
      return {reinterpret_cast<const char*>(keys.data()), sizeof keys};
    }
    Evd data;
    Evd control;
    Buffer ring;
    Endpoint ep;
  };
  const Listener listener(ia);
  const Peer client(host);
  const Peer server(host);
  client.ep.connect(listener.contact, client.greeting());
  DAT_CR_HANDLE request = listener.evd.expect_request();
  EXPECT_TRUE(private_data_of(request).starts_with(client.greeting()));
  server.ep.accept(request, server.greeting());
  EXPECT_TRUE(private_data_of(client.control.expect(DAT_CONNECTION_EVENT_ESTABLISHED))
                  .starts_with(server.greeting()));
  server.control.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  client.ring.fill(1);
  for (size_t i = 0; i < kSlots; ++i) {
    client.ep.write(client.ring.local(i * kSlotSize, kSlotSize), server.ring.remote(i * kSlotSize), i);
  }
  for (size_t i = 0; i < kSlots; ++i) client.data.expect_completion(i);
  EXPECT_TRUE(server.ring.holds(1));
  client.ring.fill(2);
  server.ep.read(server.ring.local(), client.ring.remote(), 0);
  server.data.expect_completion(0);
  EXPECT_TRUE(server.ring.holds(2));

  client.ep.disconnect();
  for (const Peer* peer : {&client, &server}) peer->control.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Pscom, ClosesUnderItsListenerAndThenFreesRegions) {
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
