// A process that forks with adapters open.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "test/support/adapter_test.h"
#include "test/support/child.h"

namespace support {
namespace {

ADAPTER_SUITE(ForkedChildren, AdapterTest);

CHILD_ROLE(forks_with_traffic_running) {
  const Host host(argument);
  const Pair pair(host);
  const Listener listener(host.ia);
  for (int round = 0; round < 3; ++round) {
    pair.active.buffer.fill(round);
    pair.active.ep.write(pair.active.buffer.local(), pair.passive.buffer.remote(), round);
    const pid_t child = fork();
    if (child == 0) std::exit(7);
    EXPECT_EQ(wait_for_exit(child), 7);
    pair.active.requests.expect_completion(round);
    EXPECT_TRUE(pair.passive.buffer.holds(round));
    transfer(pair.passive, pair.active);
  }
  EXPECT_EQ(std::system("exit 0"), 0);
  const Side client(host);
  const Side server(host);
  client.ep.connect(listener.contact);
  complete_connection(client, listener.evd, server);
  disconnect(pair.active, pair.passive);
}

TEST_P(ForkedChildren, ExitAtOnceAndHarmNothing) {
  // The forked child has lost the event thread, and with it the only pointers to that thread's memory.
  EXPECT_EQ(Child("forks_with_traffic_running", adapter_name(), {"LSAN_OPTIONS=detect_leaks=0"}).wait(), 0);
}

// For a forked child: stays until the test closes the channel.
[[noreturn]] void outlive(const Channel& test) {
  try {
    test.hear<bool>();
  } catch (const std::exception&) {
  }
  _exit(0);
}

CHILD_ROLE(dies_before_its_forked_child) {
  const Host host(argument);
  const Side side(host);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  if (fork() == 0) {
    parent.tell(true);
    outlive(parent);
  }
  pause();
}

TEST_P(ForkedChildren, DoNotHideTheirParentsDeath) {
  const Host host(adapter_name());
  // UD CM keeps nothing open that the peer's death would close.
  SKIP_UNLESS(host.ia.attribute("DAT_IB_PROVIDER_NAME") != "UCM");
  const Side side(host);
  const Listener listener(host.ia);
  Child peer("dies_before_its_forked_child", adapter_name());
  peer.tell(listener.contact);
  side.ep.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.hear<bool>();
  peer.kill();
  side.connection.expect_closing();
}

CHILD_ROLE(forks_while_a_peer_calls) {
  // Registered before the provider's handlers, so it runs after them, in the middle of the fork.
  static const auto* const test = &parent;
  pthread_atfork(
      [] {
        test->tell(true);
        pause_for(kQuietTime);
      },
      nullptr, nullptr);
  const Host host(argument);
  const Side side(host);
  const Listener listener(host.ia);
  parent.tell(listener.contact);
  if (fork() == 0) outlive(parent);
  side.ep.accept(listener.evd.expect_request());
  pause();
}

TEST_P(ForkedChildren, DoNotKeepAConnectionThatWasJustArriving) {
  const Host host(adapter_name());
  SKIP_UNLESS(host.ia.attribute("DAT_IB_PROVIDER_NAME") != "UCM");
  const Side side(host);
  Child peer("forks_while_a_peer_calls", adapter_name());
  const auto contact = peer.hear<Contact>();
  peer.hear<bool>();
  side.ep.connect(contact);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  peer.kill();
  side.connection.expect_closing();
}

}  // namespace
}  // namespace support
