// What socket CM and UD CM ask of verbs: on the InfiniBand stand-in, on RoCE, and under each setting.
#include <unistd.h>

#include <algorithm>

#include "test/cm/lab.h"
#include "test/cm/wire.h"
#include "test/support/child.h"
#include "test/support/names.h"
#include "test/support/process.h"

namespace support {
namespace {

constexpr stand_in::Port kLeft{.lid = 0x11, .mtu = IBV_MTU_4096};
constexpr stand_in::Port kRight{.lid = 0x122, .mtu = IBV_MTU_1024, .ack_delay = 22};

uint16_t other_lid(uint16_t lid) { return lid == kLeft.lid ? kRight.lid : kLeft.lid; }

void send_a_datagram(const Host& asking, const Host& answering) {
  const DAT_EP_ATTR attributes = for_datagrams(asking);
  const Side active(asking, {.attributes = &attributes});
  const Side passive(answering, {.attributes = &attributes});
  const Listener listener(answering.ia);
  active.ep.connect(listener.contact);
  passive.ep.accept(
      listener.evd.expect(DAT_IB_UD_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle);
  const DAT_EVENT resolved = active.connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
  passive.connection.expect(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);

  DAT_IB_ADDR_HANDLE destination = extension_data(resolved).remote_ah;
  DAT_LMR_TRIPLET payload = active.buffer.local(0, 8);
  MUST(dat_ib_post_send_ud(active.ep, 1, &payload, &destination, cookie(0),
                           DAT_COMPLETION_BARRIER_FENCE_FLAG));
  active.requests.expect(DAT_IB_DTO_EVENT);
}

class Fabric : public AdapterTest {
 protected:
  // Makes a connection that carries data, and a datagram one.
  static stand_in::Notes join(const stand_in::Port& left_port, const stand_in::Port& right_port) {
    stand_in::take_notes();
    const Host left = open_on(adapter_name(), left_port);
    const Host right = open_on(adapter_name(), right_port);
    const Pair pair(left, right);
    transfer(pair.active, pair.passive, 4096);
    send_a_datagram(left, right);
    stand_in::Notes notes = stand_in::take_notes();
    EXPECT_EQ(connected_queue_pairs(notes).size(), 2U);
    EXPECT_GE(notes.queue_pairs.size(), 4U);
    EXPECT_GE(notes.handles.size(), 2U);
    return notes;
  }

  // Of every connected queue pair and every address handle.
  static std::vector<stand_in::Handle> routes(const stand_in::Notes& notes) {
    std::vector<stand_in::Handle> all = notes.handles;
    for (const auto& noted : connected_queue_pairs(notes))
      all.push_back({noted.own_lid, noted.attributes.ah_attr});
    return all;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Fabric, testing::Values("lab-scm", "lab-ucm"), adapter_label);

TEST_P(Fabric, InfiniBandIsRoutedByLidAlone) {
  const stand_in::Notes notes = join(kLeft, kRight);
  for (const auto& [own_lid, route] : routes(notes)) {
    EXPECT_EQ(route.dlid, other_lid(own_lid));
    EXPECT_EQ(route.is_global, 0);
    EXPECT_EQ(route.sl, 0);
    EXPECT_EQ(route.port_num, 1);
  }
  for (const stand_in::QueuePair& noted : notes.queue_pairs) {
    EXPECT_EQ(noted.attributes.pkey_index, 0);
    EXPECT_EQ(noted.attributes.qkey, noted.type == IBV_QPT_UD ? 0x78654321U : 0);
  }
  for (const auto& [own_lid, number, type, attributes] : connected_queue_pairs(notes)) {
    EXPECT_EQ(attributes.path_mtu, IBV_MTU_1024);
    EXPECT_EQ(attributes.rq_psn, 1U);
    EXPECT_EQ(attributes.sq_psn, 1U);
    EXPECT_EQ(attributes.timeout, own_lid == kLeft.lid ? 20 : kRight.ack_delay);
    EXPECT_EQ(attributes.retry_cnt, 6);  // the most that soft-RoCE counts down from
    EXPECT_EQ(attributes.min_rnr_timer, 12);
    EXPECT_EQ(attributes.rnr_retry, 7);
  }
}

TEST_P(Fabric, PartitionAndServiceLevelReachEverything) {
  const ScopedVariable level("DAPL_IB_SL", "5");
  // The port is a limited and a full member of partition 2, and only a limited one of 3.
  for (const auto& [key, index] : {std::pair("0x8002", 2), std::pair("0x8003", 3)}) {
    const ScopedVariable partition("DAPL_IB_PKEY", key);
    const stand_in::Notes notes = join(kLeft, kRight);
    for (const stand_in::Handle& noted : routes(notes)) EXPECT_EQ(noted.route.sl, 5);
    for (const stand_in::QueuePair& noted : notes.queue_pairs) EXPECT_EQ(noted.attributes.pkey_index, index);
  }
}

TEST_P(Fabric, TheFirstFullPartitionIsTheDefault) {
  constexpr stand_in::Port kLimited{.first_pkey = 0x7fff};
  for (const stand_in::QueuePair& noted : join(kLimited, kLimited).queue_pairs)
    EXPECT_EQ(noted.attributes.pkey_index, 2);
}

TEST_P(Fabric, SilenceNamesThePartitionThatWasChosen) {
  const ScopedVariable hasty[] = {
      {"DAPL_ACK_TIMER", "10"}, {"DAPL_UCM_REP_TIME", "10"}, {"DAPL_UCM_RETRY", "2"}};
  const Host limited = open_on(adapter_name(), {.ack_delay = 0, .first_pkey = 0x7fff, .is_heard = false});
  const Host full = open_on(adapter_name(), kRight);
  const Side active(limited);
  const Side passive(full);
  const Capture errors(STDERR_FILENO);
  if (adapter_name() == "lab-scm") {
    connect(active, passive);
    active.ep.send(active.buffer.local(0, 8), 1);
    active.requests.expect_completion(1, DAT_DTO_ERR_TRANSPORT);
  } else {
    const Contact silent = Listener(open_on(adapter_name(), kRight).ia).contact;  // its adapter has closed
    active.ep.connect(silent);
    active.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  }
  for (const char* words : {"partition key 0x8002", "DAPL_IB_PKEY", "0x7fff 0x0002 0x0003"})
    EXPECT_MENTIONS(errors.text(), words);
}

TEST_P(Fabric, TheInlineSizeIsThatOfOfaDapl) {
  EXPECT_EQ(open_on(adapter_name()).ia.attribute("DAT_IB_MAX_INLINE"),
            adapter_name() == "lab-scm" ? "200" : "64");
}

TEST_P(Fabric, EthernetRepeatsALostPacketSooner) {
  for (const stand_in::QueuePair& noted : connected_queue_pairs(join(kRoce, kRoce)))
    EXPECT_EQ(noted.attributes.timeout, 18);
}

TEST_P(Fabric, AnAbsentPartitionOrGidFailsTheOpenByName) {
  const ScopedVariable explain("DAPL_DBG_TYPE", "3");
  stand_in::present(kLeft);
  // 0x0280 is a key of the port with its bytes swapped.
  for (const auto& [name, value] :
       {std::pair("DAPL_IB_PKEY", "0x0280"), std::pair("DAPL_IB_GID_INDEX", "9")}) {
    const ScopedVariable absent(name, value);
    const Capture errors(STDERR_FILENO);
    EXPECT_REFUSED(try_open(adapter_name()), DAT_INVALID_PARAMETER);
    EXPECT_NE(errors.text().find(std::string(name) + '=' + value), std::string::npos) << errors.text();
  }
}

TEST_P(Fabric, GlobalRoutingAndTheTimersFollowTheirSettings) {
  const ScopedVariable settings[] = {{"DAPL_GLOBAL_ROUTING", "1"}, {"DAPL_HOP_LIMIT", "9"},
                                     {"DAPL_TCLASS", "0x68"},      {"DAPL_ACK_TIMER", "23"},
                                     {"DAPL_ACK_RETRY", "3"},      {"DAPL_RNR_TIMER", "14"},
                                     {"DAPL_RNR_RETRY", "6"},      {"DAPL_IB_MTU", "512"}};
  for (const auto& [own_lid, number, type, attributes] : connected_queue_pairs(join(kLeft, kRight))) {
    EXPECT_EQ(attributes.ah_attr.dlid, other_lid(own_lid));
    EXPECT_EQ(attributes.ah_attr.is_global, 1);
    EXPECT_EQ(destination_of(attributes.ah_attr), wire::gid(kLinkLocalGid));
    EXPECT_EQ(attributes.ah_attr.grh.hop_limit, 9);
    EXPECT_EQ(attributes.ah_attr.grh.traffic_class, 0x68);
    EXPECT_EQ(attributes.timeout, 23);
    EXPECT_EQ(attributes.retry_cnt, 3);
    EXPECT_EQ(attributes.min_rnr_timer, 14);
    EXPECT_EQ(attributes.rnr_retry, 6);
    EXPECT_EQ(attributes.path_mtu, IBV_MTU_512);
  }
}

TEST_P(Fabric, APortThatNeedsARouteHeaderGetsOneOrSaysWhyNot) {
  constexpr stand_in::Port kVirtual{.needs_route_header = true};
  if (adapter_name() == "lab-scm") {
    for (const stand_in::Handle& noted : routes(join(kVirtual, kVirtual)))
      EXPECT_EQ(destination_of(noted.route), wire::gid(kLinkLocalGid));
    return;
  }
  const ScopedVariable explain("DAPL_DBG_TYPE", "3");
  const Capture errors(STDERR_FILENO);
  stand_in::present(kVirtual);
  EXPECT_REFUSED(try_open(adapter_name()), DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  EXPECT_NE(errors.text().find("global route header"), std::string::npos) << errors.text();
}

TEST_P(Fabric, RoceUsesThePreferredGidUnlessToldOtherwise) {
  const auto expect_gid = [](int index, const char* gid, const char* attribute) {
    for (const auto& [own_lid, route] : routes(join(kRoce, kRoce))) {
      EXPECT_EQ(route.is_global, 1);
      EXPECT_EQ(route.grh.sgid_index, index);
      EXPECT_EQ(route.grh.hop_limit, 255);
      EXPECT_EQ(destination_of(route), wire::gid(gid));
    }
    EXPECT_EQ(open_on(adapter_name()).ia.attribute("DAT_IB_GID"), attribute);
  };
  expect_gid(1, kIpv4Gid, "0000:0000:0000:0000:0000:ffff:c612:0001");
  const ScopedVariable first("DAPL_IB_GID_INDEX", "0");
  expect_gid(0, kLinkLocalGid, "fe80:0000:0000:0000:0000:00ff:fe00:0001");
}

TEST_P(Fabric, AnOldLibibverbsGivesTheSameGid) {
  constexpr stand_in::Port kOld{.infiniband = false, .reads_gid_table = false};
  for (const auto& [own_lid, route] : routes(join(kOld, kRoce))) {
    EXPECT_EQ(route.grh.sgid_index, 1);
    EXPECT_EQ(destination_of(route), wire::gid(kIpv4Gid));
  }
}

TEST_P(Fabric, APeerWithAnotherKindOfGidIsMatched) {
  const Host usual = open_on(adapter_name());
  const ScopedVariable first("DAPL_IB_GID_INDEX", "0");
  const Host link_local = open_on(adapter_name());
  stand_in::take_notes();
  const Pair pair(usual, link_local);
  transfer(pair.active, pair.passive);
  for (const stand_in::Handle& noted : routes(stand_in::take_notes()))
    EXPECT_EQ(noted.route.grh.sgid_index, 0);
}

TEST_P(Fabric, UnequalPeersUseTheSmallerMtuAndReadDepth) {
  constexpr size_t kReads = 16;
  constexpr size_t kSize = 32768;
  const Host left = open_on(adapter_name(), kLeft);
  const Host right = open_on(adapter_name(), kRight);
  const DAT_EP_ATTR eager = with_reads(left, 2, kReads);
  const DAT_EP_ATTR modest = with_reads(right, 4, 8);
  for (const bool reader_connects : {true, false}) {
    const Side reader(left, {.buffer_size = kReads * kSize, .attributes = &eager});
    const Side target(right, {.buffer_size = kReads * kSize, .attributes = &modest});
    stand_in::take_notes();
    reader_connects ? connect(reader, target) : connect(target, reader);
    const std::vector<stand_in::QueuePair> connected = connected_queue_pairs();
    ASSERT_EQ(connected.size(), 2U);
    for (const auto& [own_lid, number, type, attributes] : connected) {
      EXPECT_EQ(attributes.path_mtu, IBV_MTU_1024);
      EXPECT_EQ(attributes.max_rd_atomic, own_lid == kLeft.lid ? 4 : 2);
      EXPECT_EQ(attributes.max_dest_rd_atomic, own_lid == kLeft.lid ? 2 : 4);
    }
    target.buffer.fill(3);
    for (size_t i = 0; i < kReads; ++i) {
      reader.ep.read(reader.buffer.local(i * kSize, kSize), target.buffer.remote(i * kSize, kSize), i);
    }
    for (size_t i = 0; i < kReads; ++i) reader.requests.expect_completion(i);
    EXPECT_TRUE(reader.buffer.holds(3));
  }
}

// A process warns only once, so this needs a new one.
CHILD_ROLE(clamping) {
  const Host host = open_on(argument);
  const Host second = open_on(argument);
  const Pair pair(host, second);
  const std::vector<stand_in::QueuePair> connected = connected_queue_pairs();
  ASSERT_EQ(connected.size(), 2U);
  EXPECT_EQ(connected[0].attributes.retry_cnt, 6);  // the most on soft-RoCE, which takes 7 to mean for ever
  EXPECT_EQ(connected[0].attributes.min_rnr_timer, 12);
}

TEST_P(Fabric, ABadSettingIsClampedWithOneWarningAndAnOldOneIsIgnored) {
  const Capture errors(STDERR_FILENO);
  Child child("clamping", adapter_name(),
              {"DAPL_ACK_RETRY=10", "DAPL_RNR_TIMER=soon", "DAPL_UCM_TX_BURST=100", "DAPL_UCM_CQ_SIZE=2000"});
  EXPECT_EQ(child.wait(), 0);
  const std::string log = errors.text();
  EXPECT_EQ(std::ranges::count(log, '\n'), 2) << log;
  EXPECT_NE(log.find("DAPL_ACK_RETRY=10 is outside 0 to 7; using 7"), std::string::npos) << log;
  EXPECT_NE(log.find("DAPL_RNR_TIMER=soon is not a number"), std::string::npos) << log;
}

TEST_P(Fabric, QualifiersThatShareAPortCannotBothListen) {
  const Host host = open_on(adapter_name());
  const Listener listener(host.ia);
  const DAT_CONN_QUAL port_zero = adapter_name() == "lab-scm" ? 64536 : 65536;
  for (const DAT_CONN_QUAL qualifier : {listener.contact.qualifier + 65536, port_zero}) {
    DAT_PSP_HANDLE psp = nullptr;
    EXPECT_REFUSED(dat_psp_create(host.ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &psp),
                   DAT_CONN_QUAL_IN_USE);
  }
}

}  // namespace
}  // namespace support
