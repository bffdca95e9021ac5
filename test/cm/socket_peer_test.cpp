// Socket CM against a scripted peer that is old, slow, broken or not uDAPL at all.
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>

#include "test/cm/lab.h"
#include "test/cm/wire.h"
#include "test/support/names.h"
#include "test/support/process.h"

namespace support {
namespace {

class Socket {
 public:
  static constexpr int kBacklog = 8;

  explicit Socket(int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) : fd_(fd) {
    check_system_call(fd >= 0, "socket");
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  explicit Socket(const Contact& contact) : Socket() {
    sockaddr_in address = ipv4_of(contact);
    address.sin_port = htons(contact.qualifier + 1000);
    check_system_call(::connect(fd_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, "connect");
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(); }

  Contact listen(const Adapter& ia) const {
    Contact contact{ia.address()};
    sockaddr_in address = ipv4_of(contact);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    check_system_call(bind(fd_, generic, size) == 0 && ::listen(fd_, kBacklog) == 0 &&
                          getsockname(fd_, generic, &size) == 0,
                      "listen");
    contact.qualifier = ntohs(address.sin_port) - 1000;
    return contact;
  }

  Socket accept() const {
    await();
    return Socket(accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC));
  }

  void write(std::string_view bytes) const { send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  // In two pieces, which most likely arrive apart.
  void write_split(std::string_view bytes, size_t at) const {
    write(bytes.substr(0, at));
    pause_for(2000);
    write(bytes.substr(at));
  }

  // One read, as OFA dapl makes. Empty at the end of the stream.
  std::string read() const {
    await();
    std::string bytes(512, '\0');
    bytes.resize(std::max<ssize_t>(recv(fd_, bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }

  bool readable(DAT_TIMEOUT microseconds = 0) const {
    pollfd wanted{fd_, POLLIN, 0};
    return poll(&wanted, 1, static_cast<int>(microseconds / 1000)) == 1;
  }

  void close() {
    if (fd_ >= 0) ::close(std::exchange(fd_, -1));
  }

 private:
  static sockaddr_in ipv4_of(const Contact& contact) {
    sockaddr_in address;
    std::memcpy(&address, contact.address.get(), sizeof address);
    return address;
  }

  void await() const {
    if (!readable(event_timeout())) fail("nothing came on the socket");
  }

  int fd_;
};

const std::string kReadyToUse("\x00\x09\x00\x05", 4);
const std::string kDisconnect("\x00\x00\xde\xad", 4);

std::string from_old_peer(std::string message) {
  return message.replace(wire::kGid, 16, wire::gid(kLinkLocalGid));
}

const std::string kOldRequest = from_old_peer(wire::message(wire::kRequest, "hello"));
const std::string kOldReply = from_old_peer(wire::message(wire::kReply, "yes"));

ibv_qp_attr the_connected_queue_pair() {
  const std::vector<stand_in::QueuePair> connected = connected_queue_pairs();
  if (connected.size() != 1) fail(std::to_string(connected.size()) + " queue pairs were connected");
  return connected[0].attributes;
}

class SocketPeer : public testing::Test {
 protected:
  SocketPeer() { stand_in::take_notes(); }

  // Accepts the request that `peer` has sent, and gives the reply.
  std::string accept(const Socket& peer, const Side& on) const {
    DAT_CR_HANDLE request = listener.evd.expect_request();
    EXPECT_EQ(private_data_of(request), "hello");
    on.ep.accept(request, "yes");
    return peer.read();
  }

  void expect_still_serving() const {
    listener.evd.expect_quiet();
    const Side active(host);
    const Side passive(host);
    active.ep.connect(listener.contact);
    complete_connection(active, listener.evd, passive);
  }

  Host host = open_on("lab-scm");
  Side side{host};
  Listener listener{host.ia};
  Socket server;
  Contact scripted = server.listen(host.ia);
};

TEST_F(SocketPeer, AnOldRequesterGetsTheBytesItExpects) {
  const Socket peer(listener.contact);
  peer.write(kOldRequest);
  const std::string reply = accept(peer, side);

  std::string expected = kOldReply;
  expected.replace(wire::kQpn, 4, reply, wire::kQpn, 4);
  expected.replace(wire::kTrailer, 8, reinterpret_cast<const char*>(listener.contact.address.get()), 8);
  wire::put(expected, wire::kTrailer + 2, 2, listener.contact.qualifier + 1000);
  EXPECT_EQ(reply, expected);
  const ibv_qp_attr attributes = the_connected_queue_pair();
  EXPECT_EQ(attributes.dest_qp_num, 0x4321U);
  EXPECT_EQ(attributes.ah_attr.grh.sgid_index, 0);
  EXPECT_EQ(destination_of(attributes.ah_attr), wire::gid(kLinkLocalGid));

  side.connection.expect_quiet();
  peer.write(kReadyToUse);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  side.ep.disconnect();
  EXPECT_EQ(peer.read(), kDisconnect);
  EXPECT_EQ(peer.read(), "");
}

TEST_F(SocketPeer, AnOldListenerThatEchoesTheProposalIsReachedAtGidZero) {
  side.ep.connect(scripted, "hello");
  const Socket peer = server.accept();
  std::string message = peer.read();

  std::string expected = wire::proposing(kOldRequest, kIpv4Gid);
  expected.replace(wire::kQpn, 4, message, wire::kQpn, 4);
  expected.replace(wire::kTrailer, 8, reinterpret_cast<const char*>(scripted.address.get()), 8);
  const std::string request = message;

  wire::put(message, wire::kOp, 2, wire::kReply);
  peer.write(message);
  EXPECT_EQ(private_data_of(side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)), "hello");
  wire::put(expected, wire::kTrailer + 2, 2, side.ep.query().local_port_qual);
  EXPECT_EQ(request, expected);
  EXPECT_EQ(peer.read(), kReadyToUse);
  EXPECT_EQ(the_connected_queue_pair().ah_attr.grh.sgid_index, 0);
  peer.write(kDisconnect);
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(SocketPeer, AProposalIsTakenOnlyIfThePortCanMatchIt) {
  for (const uint8_t type : {2, 1}) {
    const Side passive(host);
    const Socket peer(listener.contact);
    peer.write(wire::proposing(kOldRequest, "::ffff:198.18.0.9", type));
    const std::string reply = accept(peer, passive);
    const std::string expected = type == 2 ? wire::proposing(kOldReply, kIpv4Gid) : kOldReply;
    EXPECT_EQ(reply.substr(wire::kMarker), expected.substr(wire::kMarker));
    EXPECT_EQ(destination_of(the_connected_queue_pair().ah_attr),
              wire::gid(type == 2 ? "::ffff:198.18.0.9" : kLinkLocalGid));
  }
}

TEST_F(SocketPeer, EachVersionIsAnsweredInItsOwnForm) {
  struct Row {
    uint16_t version;
    size_t header;
    size_t reply_header;
    ibv_mtu mtu;
    uint8_t reads;
  };
  // The fourth is 2.1.10's second attempt.
  for (const Row& row : {Row{6, 150, 150, IBV_MTU_2048, 4}, Row{7, 150, 150, IBV_MTU_2048, 2},
                         Row{8, 148, 148, IBV_MTU_2048, 2}, Row{9, 150, 148, IBV_MTU_512, 2},
                         Row{12, 148, 148, IBV_MTU_512, 2}}) {
    SCOPED_TRACE(row.version);
    std::string request = from_old_peer(wire::message(wire::kRequest, "hello", row.version, row.header));
    wire::put(request, wire::kMtu, 1, IBV_MTU_512);
    wire::put(request, wire::kReads, 1, 2);
    request.replace(wire::kMarker, 56, 56, '\xa5');
    const Side passive(host);
    const Socket peer(listener.contact);
    peer.write(request);
    const std::string reply = accept(peer, passive);
    EXPECT_EQ(wire::get(reply, wire::kVersion, 2), std::min<uint32_t>(row.version, 9));
    EXPECT_EQ(reply.substr(row.reply_header), "yes");
    const ibv_qp_attr attributes = the_connected_queue_pair();
    EXPECT_EQ(attributes.path_mtu, row.mtu);
    EXPECT_EQ(attributes.max_rd_atomic, row.reads);
  }
}

TEST_F(SocketPeer, ARequestMayBeSplitAnywhere) {
  for (size_t at = 1; at < kOldRequest.size(); ++at) {
    const Socket peer(listener.contact);
    peer.write_split(kOldRequest, at);
    DAT_CR_HANDLE request = listener.evd.expect_request();
    ASSERT_EQ(private_data_of(request), "hello") << at;
    MUST(dat_cr_reject(request, 2, const_cast<char*>("no")));
    const std::string reject = peer.read();
    ASSERT_EQ(wire::get(reject, wire::kOp, 2), wire::kConsumerReject);
    ASSERT_EQ(wire::get(reject, wire::kQpType, 1), IBV_QPT_RC);
    ASSERT_EQ(reject.substr(wire::kHeader), "no");
  }
}

TEST_F(SocketPeer, SoMayAReplyAndAConfirmation) {
  for (const size_t at : {1, 3, 17, 147, 148, 150}) {
    const Side active(host);
    active.ep.connect(scripted);
    const Socket peer = server.accept();
    peer.read();
    peer.write_split(kOldReply, at);
    EXPECT_EQ(private_data_of(active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)), "yes");
  }
  for (const size_t at : {1, 2, 3}) {
    const Side passive(host);
    const Socket peer(listener.contact);
    peer.write(kOldRequest);
    accept(peer, passive);
    peer.write_split(kReadyToUse + kDisconnect, at);
    passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    passive.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

std::vector<std::string> nonsense(uint16_t op) {
  std::string oversized = wire::message(op, std::string(69, 'x'));
  std::string huge = wire::message(op);
  wire::put(huge, wire::kLength, 2, 0xffff);
  return {
      wire::message(op, "", 5),        oversized, huge, "GET / HTTP/1.0\r\n\r\n", std::string(4096, '\xff'),
      wire::message(wire::kDisconnect)};
}

TEST_F(SocketPeer, ABadRequestEndsThatAttemptAloneWithOneWarning) {
  const Capture errors(STDERR_FILENO);
  for (const std::string& bytes : nonsense(wire::kRequest)) {
    const Socket peer(listener.contact);
    peer.write(bytes);
    EXPECT_EQ(peer.read(), "");
  }
  for (const size_t size : {0, 3, 147, 152}) Socket(listener.contact).write(kOldRequest.substr(0, size));
  const std::string log = errors.text();
  EXPECT_EQ(std::ranges::count(log, '\n'), 1) << log;
  EXPECT_NE(log.find("version 5 of the handshake; this is version 9"), std::string::npos) << log;
  expect_still_serving();
}

TEST_F(SocketPeer, ABadReplyIsANonPeerReject) {
  std::vector<std::string> replies = nonsense(wire::kReply);
  replies.push_back(kOldReply.substr(0, 150));
  replies.push_back(from_old_peer(wire::message(wire::kProviderReject)));
  replies.push_back(kOldReply);
  wire::put(replies.back(), wire::kQpType, 1, IBV_QPT_UD);
  for (const std::string& bytes : replies) {
    const Side active(host);
    active.ep.connect(scripted);
    Socket peer = server.accept();
    peer.read();
    peer.write(bytes);
    peer.close();
    active.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    EXPECT_FALSE(server.readable()) << "it dialled again";
  }
}

TEST_F(SocketPeer, AConnectionThatIsDroppedUnansweredIsDialledAgainUnchanged) {
  side.ep.connect(scripted, "hello");
  server.accept().read();
  const Socket peer = server.accept();
  EXPECT_EQ(peer.read().substr(wire::kHeader), "hello");
  peer.write(kOldReply);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_F(SocketPeer, AListenerWhoseBacklogIsFullIsTriedAgain) {
  const ScopedVariable impatient("DAPL_SCM_SILENCE_S", "1");
  const Host hasty = open_on("lab-scm");
  const Side active(hasty);
  const std::deque<Socket> backlog = [this] {
    std::deque<Socket> sockets;
    while (sockets.size() < Socket::kBacklog + 1) sockets.emplace_back(scripted);
    return sockets;
  }();
  active.ep.connect(scripted, "hello");
  ASSERT_TRUE(eventually([&] {
    std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> counters{};
    MUST(dat_query_counters(hasty.ia, DCNT_IA_ALL_COUNTERS, counters.data(), 0));
    return counters[DCNT_IA_CM_ERR_REQ_RETRY] != 0;
  }));
  for (size_t i = 0; i < backlog.size(); ++i) server.accept();
  const Socket peer = server.accept();
  EXPECT_EQ(peer.read().substr(wire::kHeader), "hello");
  peer.write(kOldReply);
  active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_F(SocketPeer, AnythingButAConfirmationFailsTheAccept) {
  for (const std::string& answer : {kDisconnect, kReadyToUse.substr(0, 3), std::string()}) {
    const Side passive(host);
    Socket peer(listener.contact);
    peer.write(kOldRequest);
    accept(peer, passive);
    peer.write(answer);
    peer.close();
    passive.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  }
}

// DAT 1.2 programs expect room for 92 and 196 bytes.
TEST_F(SocketPeer, TooMuchPrivateDataIsRefusedWithTheLimit) {
  const Capture errors(STDERR_FILENO);
  std::string data(196, 'x');
  EXPECT_REFUSED(
      dat_ep_connect(side.ep, listener.contact.address.get(), listener.contact.qualifier,
                     DAT_TIMEOUT_INFINITE, 92, data.data(), DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
      DAT_INVALID_PARAMETER);
  const Socket peer(listener.contact);
  peer.write(kOldRequest);
  EXPECT_REFUSED(dat_cr_accept(listener.evd.expect_request(), side.ep, 196, data.data()),
                 DAT_INVALID_PARAMETER);
  for (const std::string size : {"92", "196"})
    EXPECT_MENTIONS(errors.text(),
                    size + " bytes of private data are too many: this provider carries at most 68");
}

TEST_F(SocketPeer, ASilentListenerMeetsTheConsumersDeadline) {
  side.ep.connect(scripted, {}, 100'000);
  const Socket peer = server.accept();
  side.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  peer.write(kOldReply);
  side.connection.expect_quiet();
  EXPECT_EQ(side.ep.state(), DAT_EP_STATE_DISCONNECTED);
}

TEST_F(SocketPeer, SilenceInAHandshakeHasADeadline) {
  const ScopedVariable impatient("DAPL_SCM_HANDSHAKE_TIME_MS", "1000");
  const Host hasty = open_on("lab-scm");
  const Listener point(hasty.ia);
  const Socket silent(point.contact);
  const Socket halting(point.contact);
  halting.write(kOldRequest.substr(0, 100));

  const Side passive(hasty);
  const Socket unconfirming(point.contact);
  unconfirming.write(kOldRequest);
  passive.ep.accept(point.evd.expect_request());

  const Side active(hasty);
  active.ep.connect(scripted);
  const Socket replier = server.accept();
  replier.write(kOldReply.substr(0, 100));

  EXPECT_EQ(silent.read(), "");
  EXPECT_EQ(halting.read(), "");
  passive.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  active.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(SocketPeer, SilentPeersHoldBoundedDescriptorsAndKeepNobodyOut) {
  constexpr size_t kSilent = 300;
  constexpr size_t kBound = 256;
  const size_t before = descriptor_count();
  std::deque<Socket> silent;
  for (size_t i = 0; i < kSilent; ++i) silent.emplace_back(listener.contact);
  size_t most = 0;
  ASSERT_TRUE(eventually([&] {
    most = std::max(most, descriptor_count());
    return silent.front().readable();
  }));
  // A count takes time, in which a descriptor can be closed and another opened.
  EXPECT_LE(most, before + kSilent + kBound + 2);
  expect_still_serving();
  silent.clear();
  EXPECT_TRUE(eventually([&] { return descriptor_count() == before; }));
}

TEST_F(SocketPeer, TheQueuePairWaitsForTheNeighbourWhileOthersConnect) {
  shell("ip link set lab0 arp on");
  const Socket peer(listener.contact);
  peer.write(wire::proposing(kOldRequest, "::ffff:198.18.0.77"));
  side.ep.accept(listener.evd.expect_request());
  EXPECT_TRUE(connected_queue_pairs().empty());
  expect_still_serving();
  EXPECT_FALSE(peer.readable());

  shell("ip neighbour replace 198.18.0.77 lladdr 02:00:00:00:00:77 dev lab0");
  EXPECT_EQ(wire::get(peer.read(), wire::kOp, 2), wire::kReply);
  shell("ip link set lab0 arp off");
}

TEST_F(SocketPeer, AGidThatCannotBeReachedFailsTheAcceptAndTellsThePeer) {
  const Socket peer(listener.contact);
  peer.write(std::string(kOldRequest).replace(wire::kGid, 16, wire::gid("::ffff:198.18.0.9")));
  EXPECT_EQ(wire::get(accept(peer, side), wire::kOp, 2), wire::kProviderReject);
  side.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST(SocketAdapter, TakesItsAddressFromTheNamedInterface) {
  const auto ipv4 = [] {
    return ntohl(
        reinterpret_cast<const sockaddr_in*>(open_on("lab-scm").ia.address().get())->sin_addr.s_addr);
  };
  EXPECT_EQ(ipv4(), 0xc6120001);
  const ScopedVariable loopback("DAPL_SCM_NETDEV", "lo");
  EXPECT_EQ(ipv4(), INADDR_LOOPBACK);
  const ScopedVariable absent("DAPL_SCM_NETDEV", "absent0");
  EXPECT_REFUSED(try_open("lab-scm"), DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);
}

}  // namespace
}  // namespace support
