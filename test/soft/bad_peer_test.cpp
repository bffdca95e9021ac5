// Whatever a peer sends, it touches no memory that it was not given, and ends no connection but its own.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/soft/test_peer.h"
#include "test/support/process.h"

namespace soft_test {
namespace {

using namespace support;
using dapl::soft::CmMessage;
using dapl::soft::CmMessageReader;
using dapl::soft::Frame;
using dapl::soft::FrameType;

constexpr uint32_t kSize = 16;
constexpr std::string_view kBytes = "sixteen bytes...";
constexpr auto kEveryRight = DAT_MEM_PRIV_FLAGS(+DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);

Frame aimed_at(const DAT_RMR_TRIPLET& range, FrameType type = FrameType::Write) {
  return {.type = type,
          .size = type == FrameType::Read ? 0 : kSize,
          .length = dapl::soft::is_atomic(type) ? 8 : kSize,
          .key = range.rmr_context,
          .address = range.virtual_address};
}

class BadFrames : public testing::TestWithParam<Medium> {
 protected:
  // The registered range has unregistered memory on both sides.
  static constexpr size_t kMargin = 64;
  static constexpr size_t kRegistered = 128;

  // Sends the frames on a new connection, of which the last must end it.
  void expect_refusal(DAT_DTO_COMPLETION_STATUS status, std::initializer_list<Frame> frames) {
    const Side victim(host);
    TestPeer peer(GetParam(), victim);
    for (const Frame& frame : frames) peer.send(frame, kBytes.substr(0, frame.size));
    EXPECT_EQ(peer.error_status(), status);
    expect_only_this_ended(victim);
  }
  void expect_access_refused(const Frame& frame) { expect_refusal(DAT_DTO_ERR_REMOTE_ACCESS, {frame}); }
  void expect_malformed(const Frame& frame) { expect_refusal(DAT_DTO_ERR_REMOTE_RESPONDER, {frame}); }

  void expect_only_this_ended(const Side& victim) {
    victim.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    EXPECT_TRUE(memory.is_zero());
    transfer(bystanders.active, bystanders.passive);
  }

  const Capture errors{STDERR_FILENO};
  const Host host{"ofa-v2-soft"};
  const Pair bystanders{host};
  const Memory memory{kMargin + kRegistered + kMargin};
  Region region{host.zone, memory.data() + kMargin, kRegistered, kEveryRight};
};

INSTANTIATE_TEST_SUITE_P(Over, BadFrames, testing::Values(Medium::Tcp, Medium::Rings),
                         [](const auto& medium) { return medium.param == Medium::Tcp ? "Tcp" : "Rings"; });

// The control for all the others.
TEST_P(BadFrames, AGoodWriteLands) {
  const Side victim(host);
  TestPeer peer(GetParam(), victim);
  Frame frame = aimed_at(region.remote(kRegistered - kSize));
  peer.send(frame, kBytes);
  peer.send({.type = FrameType::Acknowledge, .flags = Frame::kAckRequest});
  EXPECT_EQ(peer.next_frame().acknowledged, 1U);
  EXPECT_EQ(victim.ep.state(), DAT_EP_STATE_CONNECTED);
  // The last word is what orders the rest for this thread. ThreadSanitizer does not see through the socket.
  ASSERT_NE(memory.word(kMargin + kRegistered - 8), 0U);
  EXPECT_EQ(std::memcmp(memory.data() + kMargin + kRegistered - kSize, kBytes.data(), kSize), 0);
}

TEST_P(BadFrames, WrongKey) {
  for (const FrameType type : {FrameType::Write, FrameType::Read, FrameType::FetchAndAdd}) {
    const Frame good = aimed_at(region.remote(), type);
    for (const uint32_t key : {0U, good.key + 1, good.key ^ 1U << 31}) {
      Frame frame = good;
      frame.key = key;
      expect_access_refused(frame);
    }
  }
  EXPECT_NE(errors.text().find("refused the peer's RDMA write"), std::string::npos) << errors.text();
}

TEST_P(BadFrames, FreedKey) {
  const Frame frame = aimed_at(region.remote());
  region.free();
  expect_access_refused(frame);
}

TEST_P(BadFrames, KeyOfAnotherZone) {
  const Zone other(host.ia);
  const Region live(other, memory.data(), memory.size());
  expect_access_refused(aimed_at(live.remote()));
}

TEST_P(BadFrames, WrongRange) {
  const uint64_t start = region.remote().virtual_address;
  for (const FrameType type : {FrameType::Write, FrameType::Read}) {
    for (const uint64_t address : {start - 1, start + kRegistered - kSize + 1, uint64_t{0}, UINT64_MAX - 7}) {
      Frame frame = aimed_at(region.remote(), type);
      frame.address = address;
      expect_access_refused(frame);
    }
  }
}

TEST_P(BadFrames, ATransferThatWouldEndOutsideDoesNotBegin) {
  Frame frame = aimed_at(region.remote());
  frame.length = kRegistered + 1;
  expect_access_refused(frame);
}

TEST_P(BadFrames, MissingRight) {
  const auto lacking = [&](int right, FrameType type) {
    const Region limited(host.zone, memory.data(), memory.size(), DAT_MEM_PRIV_FLAGS(kEveryRight & ~right));
    expect_access_refused(aimed_at(limited.remote(), type));
  };
  lacking(DAT_MEM_PRIV_REMOTE_WRITE_FLAG, FrameType::Write);
  lacking(DAT_MEM_PRIV_REMOTE_READ_FLAG, FrameType::Read);
  lacking(DAT_IB_MEM_PRIV_REMOTE_ATOMIC, FrameType::FetchAndAdd);
  lacking(DAT_IB_MEM_PRIV_REMOTE_ATOMIC, FrameType::CompareAndSwap);
}

TEST_P(BadFrames, WrongLength) {
  Frame frame = aimed_at(region.remote());
  frame.length = kSize - 1;
  expect_malformed(frame);
  frame.length = UINT32_MAX;
  expect_malformed(frame);

  frame = aimed_at(region.remote(), FrameType::Read);
  frame.size = kSize;
  expect_malformed(frame);

  frame = aimed_at(region.remote(), FrameType::FetchAndAdd);
  frame.size = 8;
  expect_malformed(frame);
  expect_malformed(aimed_at(region.remote(4), FrameType::FetchAndAdd));
}

TEST_P(BadFrames, AContinuationLongerThanTheTransfer) {
  Frame first = aimed_at(region.remote());
  first.size = 0;
  first.length = kSize - 1;
  expect_refusal(DAT_DTO_ERR_REMOTE_RESPONDER, {first, {.type = FrameType::More, .size = kSize}});
}

TEST_P(BadFrames, APayloadOfAbsurdSize) {
  const Side victim(host);
  TestPeer peer(GetParam(), victim);
  Frame frame = aimed_at(region.remote());
  frame.size = UINT32_MAX;
  peer.send(frame, kBytes);
  expect_only_this_ended(victim);
}

TEST_P(BadFrames, UnknownOpcode) {
  for (const int type :
       {0, static_cast<int>(FrameType::Resume) + 1, static_cast<int>(FrameType::Fault) + 1, 255}) {
    expect_malformed(aimed_at(region.remote(), static_cast<FrameType>(type)));
  }
}

TEST_P(BadFrames, AnswersToNothing) {
  expect_malformed({.type = FrameType::Acknowledge, .acknowledged = 1});
  expect_malformed({.type = FrameType::Reply, .size = kSize});
  expect_malformed({.type = FrameType::More, .size = kSize});
  expect_malformed({.type = FrameType::RnrNak});
  expect_malformed({.type = FrameType::Resume});
}

TEST_P(BadFrames, ASendLongerThanItsReceive) {
  const Side victim(host);
  TestPeer peer(GetParam(), victim);
  victim.ep.receive(region.local(0, kSize - 1), 1);
  peer.send({.type = FrameType::Send, .size = kSize, .length = kSize}, kBytes);
  victim.receives.expect_completion(1, DAT_DTO_ERR_LOCAL_LENGTH);
  expect_only_this_ended(victim);
}

TEST_P(BadFrames, AReplyLongerThanTheRead) {
  const Side victim(host);
  TestPeer peer(GetParam(), victim);
  victim.ep.read(region.local(0, kSize - 1), {0x1000, kSize - 1, 1}, 1);
  EXPECT_EQ(peer.next_frame().type, FrameType::Read);
  peer.send({.type = FrameType::Reply, .size = kSize}, kBytes);
  victim.requests.expect_completion(1, DAT_DTO_ERR_BAD_RESPONSE);
  expect_only_this_ended(victim);
}

// Only the end of a transfer is stored atomically, so the kernel looks at any other byte for us.
uint8_t peek(const uint8_t* address) {
  const dapl::Descriptor own_memory(open("/proc/self/mem", O_RDONLY | O_CLOEXEC), "open");
  uint8_t byte = 0;
  const auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(address));  // not sign-extended on i386
  check_system_call(pread(own_memory.get(), &byte, 1, offset) == 1, "pread");
  return byte;
}

TEST_P(BadFrames, ARegionFreedInMidTransferIsLeftAlone) {
  const Side victim(host);
  TestPeer peer(GetParam(), victim);
  Frame first = aimed_at(region.remote());
  first.length = kRegistered;
  peer.send(first, kBytes);
  ASSERT_TRUE(eventually([&] { return peek(memory.data() + kMargin) != 0; }));
  region.free();
  memory.clear();
  peer.send({.type = FrameType::More, .size = kSize}, kBytes);
  EXPECT_EQ(peer.error_status(), DAT_DTO_ERR_REMOTE_ACCESS);
  expect_only_this_ended(victim);
}

void expect_both_versions(const Capture& errors) {
  const auto says = [&](uint32_t version) {
    return errors.text().find("version " + std::to_string(version)) != std::string::npos;
  };
  EXPECT_TRUE(eventually([&] { return says(CmMessage::kVersion) && says(CmMessage::kVersion + 1); }))
      << errors.text();
}

TEST_P(BadFrames, ARequestOfAnotherVersionIsRefused) {
  const Listener listener(host.ia);
  const TestPeer peer(GetParam(), listener.contact);
  peer.send_cm({.version = CmMessage::kVersion + 1, .kind = CmMessage::Kind::Request});
  CmMessageReader reader;
  ASSERT_EQ(peer.receive_message(reader), CmMessageReader::Result::Complete);
  EXPECT_EQ(reader.message().kind, CmMessage::Kind::Refuse);
  expect_both_versions(errors);
  listener.evd.expect_quiet();
}

TEST_P(BadFrames, ABadCmMessageReachesNoConsumer) {
  const Listener listener(host.ia);
  for (const CmMessage& message :
       {CmMessage{.magic = 0, .kind = CmMessage::Kind::Request}, CmMessage{.kind = CmMessage::Kind::Ready},
        CmMessage{.kind = CmMessage::Kind::Request, .data_size = 257}}) {
    const TestPeer peer(GetParam(), listener.contact);
    peer.send_cm(message);
    CmMessageReader reader;
    EXPECT_EQ(peer.receive_message(reader), CmMessageReader::Result::Closed);
  }
  listener.evd.expect_quiet();
}

TEST(BadCmMessages, AListenerOfAnotherVersionIsNamed) {
  const Capture errors(STDERR_FILENO);
  Contact contact;
  const dapl::Descriptor listener = listen_on("lo", contact);
  const Host host("ofa-v2-soft");
  const Side side(host);
  side.ep.connect(contact);
  await_input(listener);
  const dapl::Descriptor socket(accept(listener.get(), nullptr, nullptr), "accept");
  await_input(socket);
  dapl::soft::send_message(socket, {.version = CmMessage::kVersion + 1, .kind = CmMessage::Kind::Refuse});
  side.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_both_versions(errors);
}

TEST(BadCmMessages, MemoryThatCouldShrinkIsNotUsed) {
  const Capture errors(STDERR_FILENO);
  const Host host("ofa-v2-soft");
  const Listener listener(host.ia);
  const dapl::Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC), "memfd_create");
  ASSERT_EQ(ftruncate(unsealed.get(), sizeof(dapl::soft::PollerTable::Pollers)), 0);
  const dapl::Descriptor too_small = dapl::soft::sealed_memory(4096, false);
  for (const int memory : {unsealed.get(), too_small.get()}) {
    const Side side(host);
    const TestPeer peer(Medium::Rings, listener.contact);
    peer.send_cm({.kind = CmMessage::Kind::Request, .address = dapl::local_address("lo")});
    side.ep.accept(listener.evd.expect_request());
    peer.send_cm({.kind = CmMessage::Kind::Ready, .rings = 1}, {memory});
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    // A post looks at the peer's table, and would now fault if that were mapped.
    ASSERT_EQ(ftruncate(unsealed.get(), 0), 0);
    side.ep.write(side.buffer.local(0, 8), {0x1000, 8, 1}, 1);
  }
  EXPECT_NE(errors.text().find("not sealed"), std::string::npos) << errors.text();
}

TEST(Keys, NoBitOfAKeyFollowsFromTheLast) {
  constexpr int kKeys = 1000;
  const Host host("ofa-v2-soft");
  const Memory memory(64);
  std::array<int, 32> changes{};
  uint32_t last = 0;
  for (int i = 0; i < kKeys; ++i) {
    const uint32_t key = Region(host.zone, memory.data(), memory.size()).remote().rmr_context;
    for (size_t bit = 0; bit < changes.size(); ++bit) changes[bit] += (key ^ last) >> bit & 1;
    last = key;
  }
  // More than nine standard deviations.
  for (const int count : changes) EXPECT_NEAR(count, kKeys * 0.5, 150);
}

}  // namespace
}  // namespace soft_test
