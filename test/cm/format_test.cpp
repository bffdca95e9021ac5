// The message and the addresses against their byte layouts, and the choice of GID.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "dapl/base/error.h"
#include "openib/handshake/message.h"
#include "openib_ucm/ud_address.h"
#include "test/cm/wire.h"

namespace {

using namespace dapl;
using namespace dapl::handshake;
using ucm::address_of;
using ucm::UdAddress;

Gid gid(const char* text, GidType type = GidType::RoceV2) {
  Gid made{.type = type};
  inet_pton(AF_INET6, text, made.bytes.data());
  return made;
}

Address ip(const char* text) { return ip_of(gid(text).bytes); }

std::string unhex(std::string_view digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += digits[i] == ' ' ? 1 : 2) {
    if (digits[i] != ' ')
      bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

std::string host_order(uint16_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

// Into dirty memory, so that a byte left unwritten shows.
template <size_t kSize>
std::string encoded(size_t (*encode)(const Message&, std::span<std::byte, kSize>), const Message& message) {
  std::array<std::byte, kSize> bytes;
  bytes.fill(std::byte{0xee});
  return wire::text(std::span(bytes).first(encode(message, bytes)));
}

template <class Action>
DAT_RETURN refusal_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return DAT_SUCCESS;
}

const std::string kDatagramRequest =
    unhex(
        "0009 0001 0203 0506 00112233 00445566 0002 0000 0a010203 0b0c0d0e 10 01 04 03 04 000000"
        "0000 0007 00abcdef fe800000000000000002c90300001234 000000 02") +
    host_order(AF_INET6) + unhex("0009 00000000 fe800000000000000002c90300005678 000000 04") +
    std::string(56, '\0') + "hi";

TEST(Message, EveryFieldOfADatagramIsWhereOfaDaplHasIt) {
  Message message{.sender = {0, 7, 0xabcdef, gid("fe80::2:c903:0:1234").bytes, Service::Connected},
                  .reads_in = 16,
                  .mtu = 4,
                  .repeats = 3,
                  .source_port = 0x010203,
                  .destination_port = 0x040506,
                  .source_qpn = 0x112233,
                  .destination_qpn = 0x445566,
                  .sender_id = 0x0a010203,
                  .receiver_id = 0x0b0c0d0e,
                  .receiver = {AF_INET6, 9, 0, gid("fe80::2:c903:0:5678").bytes, Service::Datagram}};
  message.data.assign(wire::view("hi"));
  EXPECT_EQ(encoded(encode_datagram, message), kDatagramRequest);

  Message read;
  ASSERT_EQ(decode_datagram(wire::view(kDatagramRequest), read), ParseResult::Complete);
  EXPECT_EQ(encoded(encode_datagram, read), kDatagramRequest);
}

TEST(Message, OnASocketItCarriesTheSendersOwnAddress) {
  Message message{.sender = {.qpn = 0x4321, .service = Service::Connected}, .reads_in = 4, .mtu = 5};
  message.socket_address = ip("::ffff:192.0.2.7").with_port(0x1234).v4;
  std::string expected = wire::message(wire::kRequest);
  expected.replace(wire::kTrailer, 8, host_order(AF_INET) + unhex("1234 c0000207"));
  EXPECT_EQ(encoded(encode_stream, message), expected);
}

TEST(Message, AProposalUsesOnlyTheUnusedBytes) {
  for (const auto& [op, marker] : {std::pair(Op::Request, "GIDQ"), std::pair(Op::Reply, "GIDR")}) {
    Message message{.op = op};
    std::string expected = encoded(encode_stream, message);
    expected.replace(wire::kMarker, 24, marker + unhex("02 000000") + wire::gid("::ffff:192.0.2.7"));
    message.proposed_gid = gid("::ffff:192.0.2.7");
    EXPECT_EQ(encoded(encode_stream, message), expected);

    Message read;
    ASSERT_EQ(decode_stream(wire::view(expected), read), ParseResult::Complete);
    EXPECT_EQ(read.proposed_gid, message.proposed_gid);
    wire::put(expected, wire::kProposalType, 1, 3);
    ASSERT_EQ(decode_stream(wire::view(expected), read), ParseResult::Complete);
    EXPECT_FALSE(read.proposed_gid) << "an unknown type of GID";
  }
}

TEST(Message, AlternativesAndARefusalUseTheLastUnusedBytes) {
  const Message message{.op = Op::ProviderReject,
                        .proposed_gid = gid("::ffff:192.0.2.7"),
                        .alternatives = {inet_addr("192.0.2.8"), inet_addr("192.0.2.9")},
                        .refused_by_listener = true};
  std::string bytes = encoded(encode_datagram, message);
  EXPECT_EQ(bytes[97], 2);
  EXPECT_EQ(bytes.substr(116), unhex("c0000208 c0000209") + std::string(20, '\0') + "RFSD");
  Message read;
  ASSERT_EQ(decode_datagram(wire::view(bytes), read), ParseResult::Complete);
  EXPECT_EQ(read.alternatives, message.alternatives);
  EXPECT_TRUE(read.refused_by_listener);
  bytes[97] = 8;
  ASSERT_EQ(decode_datagram(wire::view(bytes), read), ParseResult::Complete);
  EXPECT_TRUE(read.alternatives.empty());
}

TEST(Message, OurOwnProposalEchoedInAReplyIsNotThePeers) {
  std::string echo = encoded(encode_stream, {.proposed_gid = gid("::ffff:192.0.2.7")});
  wire::put(echo, wire::kOp, 2, wire::kReply);
  Message read;
  ASSERT_EQ(decode_stream(wire::view(echo), read), ParseResult::Complete);
  EXPECT_FALSE(read.proposed_gid);
}

TEST(Message, OnlyTheFieldsOfItsVersionAreBelieved) {
  struct Row {
    uint16_t version;
    size_t header;
    std::optional<uint8_t> reads;
    uint8_t mtu;
  };
  for (const Row& row :
       {Row{6, 150, {}, 0}, Row{7, 150, 4, 0}, Row{8, 148, 4, 0}, Row{9, 148, 4, 5}, Row{40, 148, 4, 5}}) {
    SCOPED_TRACE(row.version);
    Message read;
    ASSERT_EQ(decode_stream(wire::view(wire::message(wire::kReply, "abc", row.version, row.header)), read),
              ParseResult::Complete);
    EXPECT_EQ(wire::text(read.data.view()), "abc");
    EXPECT_EQ(read.reads_in, row.reads);
    EXPECT_EQ(read.mtu, row.mtu);
    EXPECT_EQ(encoded(encode_stream, read).size(), row.header + 3);
  }
}

TEST(Message, AnImpossibleMtuCountsAsNone) {
  std::string bytes = wire::message(wire::kRequest);
  wire::put(bytes, wire::kMtu, 1, 6);
  Message read;
  ASSERT_EQ(decode_stream(wire::view(bytes), read), ParseResult::Complete);
  EXPECT_EQ(read.mtu, 0);
}

TEST(Message, EveryTruncationOfARequestIsIncomplete) {
  const std::string whole = wire::message(wire::kRequest, std::string(kMaxData, 'x'));
  Message read;
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(decode_stream(wire::view(whole).first(size), read), ParseResult::Incomplete) << size;
    EXPECT_EQ(decode_datagram(wire::view(whole).first(size), read), ParseResult::Incomplete) << size;
  }
}

TEST(Message, WhatIsWrongIsNamed) {
  std::string oversized = wire::message(wire::kRequest);
  wire::put(oversized, wire::kLength, 2, kMaxData + 1);
  const std::pair<std::string, ParseResult> rows[] = {
      {wire::message(wire::kRequest, "", 5), ParseResult::TooOld},
      {wire::message(0), ParseResult::UnknownOp},
      {wire::message(8), ParseResult::UnknownOp},
      {"GET ", ParseResult::UnknownOp},
      {oversized, ParseResult::TooMuchData}};
  Message read;
  for (const auto& [bytes, result] : rows) {
    EXPECT_EQ(decode_stream(wire::view(bytes), read), result);
    EXPECT_EQ(decode_datagram(wire::view(bytes), read), result);
  }
  EXPECT_EQ(decode_stream(wire::view(wire::message(wire::kRequest) + "abc"), read),
            ParseResult::SurplusBytes);
}

TEST(Message, ThePaddedSecondAttemptOfOfaDaplKeepsItsData) {
  Message read;
  ASSERT_EQ(decode_stream(wire::view(wire::message(wire::kRequest, "rank", 9, 150)), read),
            ParseResult::Complete);
  EXPECT_EQ(wire::text(read.data.view()), "rank");
}

TEST(Message, AStaleLengthIsBoundedByTheDatagram) {
  for (uint16_t op = wire::kReply; op <= wire::kDisconnected; ++op) {
    std::string bytes = wire::message(op);
    wire::put(bytes, wire::kLength, 2, 48);
    Message read;
    ASSERT_EQ(decode_datagram(wire::view(bytes), read), ParseResult::Complete);
    EXPECT_TRUE(read.data.view().empty());
  }
}

// As a ConnectX port with two addresses has it.
std::vector<LocalGid> roce_gids() {
  std::vector<LocalGid> entries;
  for (const char* text : {"fe80::1", "2001:db8::1", "::ffff:192.0.2.1", "::ffff:198.51.100.1"}) {
    for (const GidType type : {GidType::RoceV1, GidType::RoceV2}) {
      entries.push_back({gid(text, type), static_cast<uint32_t>(entries.size())});
    }
  }
  return entries;
}

TEST(GidChoice, PrefersRoceV2ThenTheAdaptersAddressThenIpv4) {
  std::vector<LocalGid> entries = roce_gids();
  EXPECT_EQ(GidTable(entries, {}, {}).preferred().index, 5U);
  EXPECT_EQ(GidTable(entries, {}, ip("::ffff:198.51.100.1")).preferred().index, 7U);
  EXPECT_EQ(GidTable(entries, {}, ip("::ffff:203.0.113.1")).preferred().index, 5U);
  EXPECT_EQ(GidTable({entries.begin(), entries.begin() + 5}, {}, {}).preferred().index, 3U);
  EXPECT_EQ(GidTable({entries.begin(), entries.begin() + 2}, {}, {}).preferred().index, 0U);
  std::erase_if(entries, [](const LocalGid& entry) { return entry.gid.type == GidType::RoceV2; });
  EXPECT_EQ(GidTable(entries, {}, {}).preferred().index, 4U);
}

TEST(GidChoice, OnInfiniBandIsTheFirst) {
  const GidTable table({{gid("fe80::1", GidType::InfiniBand), 0}, {gid("fec0::2", GidType::InfiniBand), 1}},
                       {}, {});
  EXPECT_EQ(table.preferred().index, 0U);
  EXPECT_EQ(table.match(gid("fec0::9", GidType::InfiniBand)), &table.preferred());
  EXPECT_EQ(table.match(gid("fe80::9")), nullptr);
}

TEST(GidChoice, MatchesThePeersVersionFamilyAndScope) {
  const GidTable table(roce_gids(), {}, ip("::ffff:198.51.100.1"));
  EXPECT_EQ(table.match(gid("::ffff:198.51.100.9"))->index, 7U);
  EXPECT_EQ(table.match(gid("::ffff:192.0.2.9", GidType::RoceV1))->index, 4U);
  EXPECT_EQ(table.match(gid("2001:db8::9"))->index, 3U);
  EXPECT_EQ(table.match(gid("fe80::9"))->index, 1U);
}

TEST(GidChoice, KeepsThisNamespacesGidsAndPairsThemBySubnet) {
  const std::vector<InterfaceAddress> addresses{{"vlan43", 0, ip("::ffff:192.0.2.1"), 24},
                                                {"vlan45", 0, ip("::ffff:198.51.100.1"), 24}};
  const GidTable table(own_gids(roce_gids(), addresses), {}, {});
  EXPECT_EQ(table.first().index, 0U);
  EXPECT_EQ(table.match(gid("2001:db8::9")), nullptr);
  EXPECT_EQ(table.match(gid("::ffff:198.51.100.9"))->index, 7U);
  EXPECT_EQ(table.match(gid("::ffff:203.0.113.9"))->index, 5U);
  EXPECT_EQ(table.alternatives_to(table.preferred().gid), Alternatives{inet_addr("198.51.100.1")});
}

TEST(GidChoice, TheOverrideIsTheOnlyOneProposaled) {
  const GidTable table(roce_gids(), 3, {});
  EXPECT_EQ(table.preferred().index, 3U);
  EXPECT_EQ(table.match(gid("::ffff:192.0.2.9")), nullptr);
  EXPECT_EQ(refusal_of([] { GidTable(roce_gids(), 8, {}); }), failure(DAT_INVALID_PARAMETER));
  EXPECT_EQ(DAT_GET_TYPE(refusal_of([] { GidTable({}, {}, {}); })), DAT_INVALID_ADDRESS);
}

std::string bytes_of(const Address& address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

// The bytes end where readable memory does.
UdAddress address_in(const std::string& bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  static char* const end = [&] {
    char* pages = static_cast<char*>(mmap(nullptr, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages, page, PROT_READ | PROT_WRITE);
    return pages + page;
  }();
  bytes.copy(end - bytes.size(), bytes.size());
  return ucm::parse_ud_address(*reinterpret_cast<sockaddr*>(end - bytes.size()));
}

std::string through_debians_tools(const UdAddress& ud_address) {
  return bytes_of(address_of(ud_address)).replace(8, 16, 16, '\0');
}

const UdAddress kOnInfiniBand{.lid = 0x1234, .qpn = 0xabcdef};
const UdAddress kOnIpv4{.gid = gid("::ffff:192.0.2.7"), .qpn = 0xabcdef};
const UdAddress kOnLinkLocal{.gid = gid("fe80::2:c9ff:fe00:1", GidType::RoceV1), .qpn = 17};
const UdAddress kOnIpv6{.gid = gid("2001:db8::7"), .qpn = 17};

TEST(DatagramAddress, HasTheDocumentedLayout) {
  EXPECT_EQ(bytes_of(address_of(kOnInfiniBand, gid("fe80::5").bytes)),
            host_order(AF_INET6) + unhex("1234 00abcdef fe800000000000000000000000000005 00000004"));
  EXPECT_EQ(bytes_of(address_of(kOnIpv4)),
            host_order(AF_INET6) + unhex("f402 00abcdef 0000ffffc0000207 0000000000000000 c0000207"));
  EXPECT_EQ(bytes_of(address_of(kOnLinkLocal)),
            host_order(AF_INET6) + unhex("f501 00000011 0002c9fffe000001 0000000000000000 00000004"));
  EXPECT_EQ(bytes_of(address_of(kOnIpv6)),
            host_order(AF_INET6) + unhex("f602 00000011 20010db8000000000000000000000007 00000004"));
}

TEST(DatagramAddress, SixteenBytesAreEnough) {
  for (const UdAddress& ud_address : {kOnInfiniBand, kOnIpv4, kOnLinkLocal}) {
    EXPECT_EQ(address_in(bytes_of(address_of(ud_address)).substr(0, 16)), ud_address);
  }
  EXPECT_EQ(address_in(bytes_of(address_of(kOnIpv6))), kOnIpv6);
}

TEST(DatagramAddress, SurvivesDebiansTools) {
  for (const UdAddress& ud_address : {kOnInfiniBand, kOnIpv4})
    EXPECT_EQ(address_in(through_debians_tools(ud_address)), ud_address);
}

TEST(DatagramAddress, OneThatNamesNobodyIsRefused) {
  const std::string rows[] = {bytes_of(ip("::ffff:192.0.2.7").with_port(80)),
                              bytes_of(address_of({.lid = 0, .qpn = 17})),
                              bytes_of(address_of({.lid = 0xc001, .qpn = 17})),
                              bytes_of(address_of({.lid = 1, .qpn = 1})),
                              bytes_of(address_of({.lid = 1, .qpn = 0xffffff})),
                              through_debians_tools(kOnIpv4).replace(24, 4, 4, '\0'),
                              through_debians_tools(kOnLinkLocal),
                              through_debians_tools(kOnIpv6)};
  for (const std::string& bytes : rows) {
    EXPECT_EQ(refusal_of([&] { address_in(bytes); }),
              failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED));
  }
}

}  // namespace
