// Hosts as sites set them up: strangers at the listener, suspended jobs, and memory that cannot be written.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>

#include "soft/cm/local_socket.h"
#include "test/soft/test_peer.h"
#include "test/support/process.h"
#include "test/support/remote_peer.h"
#include "test/support/scoped_variable.h"

namespace soft_test {
namespace {

using namespace support;
using dapl::soft::CmMessage;
using dapl::soft::CmMessageReader;

TEST(Clients, ThatSayNothingDoNotShutTheListener) {
  raise_descriptor_limit();
  const ScopedVariable never_dropped_for_age("DAPL_SOFT_SILENCE_S", "3600");
  const Host host("ofa-v2-soft-tcp");
  const Listener listener(host.ia);
  std::deque<TestPeer> silent;
  for (int i = 0; i < 300; ++i) silent.emplace_back(Medium::Tcp, listener.contact);
  const Side active(host);
  const Side passive(host);
  active.ep.connect(listener.contact);
  complete_connection(active, listener.evd, passive);
  transfer(active, passive);
}

TEST(Clients, OfAnotherVersionDoNotFillTheLog) {
  const Capture errors(STDERR_FILENO);
  const Host host("ofa-v2-soft");
  const Listener listener(host.ia);
  for (int i = 0; i < 50; ++i) {
    const TestPeer peer(Medium::Tcp, listener.contact);
    peer.send_cm({.version = CmMessage::kVersion + 1, .kind = CmMessage::Kind::Request});
    CmMessageReader reader;
    ASSERT_EQ(peer.receive_message(reader), CmMessageReader::Result::Complete);
    ASSERT_EQ(peer.receive_message(reader), CmMessageReader::Result::Closed);
  }
  // The log folds repeats into a count, at most once a second.
  EXPECT_LT(std::ranges::count(errors.text(), '\n'), 25) << errors.text();
  EXPECT_NE(errors.text().find("install the same release"), std::string::npos) << errors.text();
}

// The kernel limits each user's descriptors in transit, and a request may wait long for a stopped listener.
TEST(Clients, PassNoDescriptorWithTheirRequest) {
  Contact contact;
  const dapl::Descriptor tcp = listen_on("lo", contact);
  const dapl::Descriptor listener = dapl::soft::listen_locally(
      geteuid(), dapl::Address::from(*contact.address.get()).with_port(contact.qualifier));
  const Host host("ofa-v2-soft");
  const Side side(host);
  side.ep.connect(contact);
  await_input(listener);
  const dapl::Descriptor socket(accept(listener.get(), nullptr, nullptr), "accept");
  await_input(socket);
  CmMessageReader reader;
  ASSERT_EQ(reader.read(socket), CmMessageReader::Result::Complete);
  EXPECT_EQ(reader.message().kind, CmMessage::Kind::Request);
  EXPECT_TRUE(reader.take_files().empty());
}

// One peer is stopped with its socket full, and another between our accept and its confirmation.
TEST(Suspension, ForLongerThanTheSilenceLimitLosesNothing) {
  constexpr int kWrites = 32;
  const ScopedVariable limit("DAPL_SOFT_SILENCE_S", "1");
  const RemotePeer stopped("ofa-v2-soft-tcp");
  const Host host("ofa-v2-soft-tcp");
  const Side writer(host, {.buffer_size = RemotePeer::kBufferSize, .depth = kWrites});
  stopped.connect_from(writer);
  writer.buffer.fill(1);
  stopped.stop();
  for (int i = 0; i < kWrites; ++i) writer.ep.write(writer.buffer.local(), stopped.remote(), i);

  const Listener listener(host.ia);
  const Side acceptor(host);
  const TestPeer slow(Medium::Tcp, listener.contact);
  slow.send_cm(CmMessage::of(CmMessage::Kind::Request));
  acceptor.ep.accept(listener.evd.expect_request());

  pause_for(3'000'000);
  stopped.resume();
  slow.send_cm(CmMessage::of(CmMessage::Kind::Ready));
  acceptor.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  for (int i = 0; i < kWrites; ++i) writer.requests.expect_completion(i);
  EXPECT_TRUE(stopped.holds(1, 0, RemotePeer::kBufferSize));
}

TEST(Registration, WithWriteRightsRefusesAReadOnlyPageInTheMiddle) {
  const Host host("ofa-v2-soft");
  const size_t page = sysconf(_SC_PAGESIZE);
  for (const size_t size : {3 * page, size_t{64} << 20}) {
    const Memory memory(size);
    const auto create = [&](DAT_MEM_PRIV_FLAGS privileges) {
      DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
      const DAT_RETURN status =
          dat_lmr_create(host.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, size, host.zone,
                         privileges, DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr);
      if (status == DAT_SUCCESS) MUST(dat_lmr_free(lmr));
      return status;
    };
    uint8_t* const middle = memory.data() + size / 2 / page * page;
    EXPECT_EQ(create(DAT_MEM_PRIV_ALL_FLAG), DAT_SUCCESS);
    ASSERT_EQ(mprotect(middle, page, PROT_READ), 0);
    EXPECT_REFUSED(create(DAT_MEM_PRIV_ALL_FLAG), DAT_INSUFFICIENT_RESOURCES);
    EXPECT_EQ(create(DAT_MEM_PRIV_READ_FLAG), DAT_SUCCESS);
    ASSERT_EQ(mprotect(middle, page, PROT_NONE), 0);
    EXPECT_REFUSED(create(DAT_MEM_PRIV_READ_FLAG), DAT_INSUFFICIENT_RESOURCES);
  }
}

}  // namespace
}  // namespace soft_test
