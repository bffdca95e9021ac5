// UD CM on a device: strangers' datagrams, overflow, absent peers, and a queue pair that fails.
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "test/cm/lab.h"
#include "test/cm/wire.h"
#include "test/support/process.h"

namespace support {
namespace {

// A queue pair that does not exist, on a host of the guest's subnet. The guest's link leads back to itself.
Contact absent(Contact contact, uint8_t host = 66) {
  contact.address.bytes.sin6_addr.s6_addr[7] = host;
  contact.address.bytes.sin6_flowinfo = htonl(0xabcde);
  return contact;
}

// Sends any bytes to an adapter's connection manager, through a datagram endpoint.
class Stranger {
 public:
  explicit Stranger(const Host& host)
      : attributes_(with_long_messages(host)), side_(host, {.attributes = &attributes_}) {
    const Listener listener(host.ia);
    side_.ep.connect(listener.contact);
    side_.ep.accept(
        listener.evd.expect(DAT_IB_UD_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle);
    handle_ = extension_data(side_.connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
  }

  uint32_t qpn() const { return handle_.qpn; }

  void send(const Contact& to, const std::string& bytes) const {
    DAT_IB_ADDR_HANDLE destination = handle_;
    destination.qpn = ntohl(to.address.bytes.sin6_flowinfo);
    std::ranges::copy(bytes, side_.buffer.data());
    DAT_LMR_TRIPLET payload = side_.buffer.local(0, bytes.size());
    MUST(dat_ib_post_send_ud(side_.ep, 1, &payload, &destination, cookie(0), 0));
    side_.requests.expect(DAT_IB_DTO_EVENT);
  }

 private:
  static DAT_EP_ATTR with_long_messages(const Host& host) {
    DAT_EP_ATTR attributes = for_datagrams(host);
    attributes.max_message_size = 1024;
    return attributes;
  }

  DAT_EP_ATTR attributes_;
  Side side_;
  DAT_IB_ADDR_HANDLE handle_{};
};

class DatagramCm : public testing::Test {
 protected:
  void expect_still_serving() const {
    const Host other = open_on("lab-ucm");
    const Side active(other);
    const Side passive(host);
    active.ep.connect(listener.contact, "real");
    DAT_CR_HANDLE request = listener.evd.expect_request();
    EXPECT_EQ(private_data_of(request), "real");
    passive.ep.accept(request);
    active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  Host host = open_on("lab-ucm");
  Listener listener{host.ia};
};

TEST_F(DatagramCm, BadDatagramsRaiseNoRequest) {
  const Host other = open_on("lab-ucm");
  const Stranger stranger(other);
  std::string good = wire::message(wire::kRequest, "hello");
  wire::put(good, wire::kDestinationPort, 2, listener.contact.qualifier);
  wire::put(good, wire::kSourceQpn, 4, stranger.qpn());
  good = wire::proposing(good, kIpv4Gid);
  const auto with = [&](size_t offset, size_t size, uint32_t value) {
    std::string changed = good;
    wire::put(changed, offset, size, value);
    return changed;
  };
  for (const std::string& bytes :
       {good.substr(0, 1), good.substr(0, 147), good.substr(0, 150), with(wire::kVersion, 2, 5),
        with(wire::kOp, 2, 99), with(wire::kLength, 2, 69), with(wire::kSourceQpn, 4, 1),
        with(wire::kMarker, 4, 0), with(wire::kProposalType, 1, 1), with(wire::kOp, 2, wire::kReply),
        with(wire::kOp, 2, wire::kDisconnect), std::string(216, '\xff')}) {
    stranger.send(listener.contact, bytes);
  }
  stranger.send(listener.contact, good.replace(wire::kHeader, 5, "right"));
  EXPECT_EQ(private_data_of(listener.evd.expect_request()), "right");

  // Too long for a receive buffer, which fails the queue pair on this device.
  stranger.send(listener.contact, std::string(1024, 'x'));
  expect_still_serving();
}

TEST_F(DatagramCm, ConnectionsUseNoDescriptor) {
  const Side shared(host);
  const Evd outcomes(host.ia, DAT_EVD_CONNECTION_FLAG);
  const size_t before = descriptor_count();
  std::deque<Endpoint> endpoints;
  for (int i = 0; i < 20; ++i) {
    endpoints.emplace_back(host.zone, shared.receives, shared.requests, outcomes).connect(listener.contact);
    endpoints.emplace_back(host.zone, shared.receives, shared.requests, outcomes)
        .accept(listener.evd.expect_request());
    for (int side = 0; side < 2; ++side) outcomes.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }
  EXPECT_EQ(descriptor_count(), before);
}

TEST_F(DatagramCm, RequestsThatOverflowTheReceiveQueueAreRepeated) {
  constexpr int kConnections = 200;
  const ScopedVariable small("DAPL_UCM_QP_SIZE", "16");
  const ScopedVariable quick("DAPL_UCM_REP_TIME", "100");
  const ScopedVariable persistent("DAPL_UCM_RETRY", "100");
  const Host cramped = open_on("lab-ucm");
  const Listener point(cramped.ia, kConnections);
  const Side shared(host);
  const Evd outcomes(host.ia, DAT_EVD_CONNECTION_FLAG, kConnections);
  std::deque<Endpoint> endpoints;
  for (int i = 0; i < kConnections; ++i)
    endpoints.emplace_back(host.zone, shared.receives, shared.requests, outcomes);
  for (const Endpoint& endpoint : endpoints) endpoint.connect(point.contact);
  for (int i = 0; i < kConnections; ++i) MUST(dat_cr_reject(point.evd.expect_request(), 0, nullptr));
  for (int i = 0; i < kConnections; ++i) outcomes.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  point.evd.expect_quiet();
}

TEST_F(DatagramCm, APeerThatNeverAnswersIsUnreachable) {
  const ScopedVariable settings[] = {{"DAPL_UCM_REP_TIME", "10"}, {"DAPL_UCM_RETRY", "3"}};
  const Host hasty = open_on("lab-ucm");
  const Side side(hasty);
  const Capture errors(STDERR_FILENO);
  side.ep.connect(absent(listener.contact));
  side.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  EXPECT_NE(errors.text().find("connect to 198.18.0.66 QPN 0xabcde"), std::string::npos) << errors.text();
}

TEST_F(DatagramCm, SoIsOneOnAnotherKindOfNetwork) {
  const Host infiniband = open_on("lab-ucm", {});
  const Side side(infiniband);
  side.ep.connect(listener.contact);
  side.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

TEST_F(DatagramCm, NoAddressHandleIsMadeUntilTheNextHopIsKnown) {
  shell("ip link set lab0 arp on && ip route add 198.18.0.128/25 via 198.18.0.88 dev lab0");
  const Side side(host);
  stand_in::take_notes();
  side.ep.connect(absent(listener.contact, 200));
  side.connection.expect_quiet();
  EXPECT_TRUE(stand_in::take_notes().handles.empty());
  expect_still_serving();

  stand_in::take_notes();
  shell("ip neighbour replace 198.18.0.88 lladdr 02:00:00:00:00:88 dev lab0");
  EXPECT_TRUE(eventually([] {
    return std::ranges::any_of(stand_in::take_notes().handles, [](const stand_in::Handle& noted) {
      return destination_of(noted.route) == wire::gid("::ffff:198.18.0.200");
    });
  }));
  side.ep.disconnect();
  shell("ip route delete 198.18.0.128/25 && ip link set lab0 arp off");
}

TEST_F(DatagramCm, TheAddressOutlivesAnOutageOfThePort) {
  const ScopedVariable verbose("DAPL_DBG_TYPE", "0xb");
  const ScopedVariable eager("DAPL_UCM_REP_TIME", "50");
  const Capture errors(STDERR_FILENO);
  const Host shaken = open_on("lab-ucm");
  const Listener point(shaken.ia);
  const Side side(shaken);
  side.ep.connect(absent(listener.contact));
  // A repeat of the request fails for want of a route, and stops the queue pair.
  shell("ip link set lab0 down");
  EXPECT_TRUE(eventually([&] { return errors.text().find("resetting") != std::string::npos; }));
  shell("ip link set lab0 up");
  ASSERT_TRUE(eventually([] { return try_open("lab-ucm") == DAT_SUCCESS; }));

  const Side active(host);
  const Side passive(shaken);
  active.ep.connect(point.contact);
  complete_connection(active, point.evd, passive);
}

}  // namespace
}  // namespace support
