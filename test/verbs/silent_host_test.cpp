// A host that falls silent, at each stage of a connection.
#include <cstdlib>

#include "test/verbs/two_guests.h"

namespace verbs_test {
namespace {

class SilentHost : public TwoGuests {
 protected:
  // Neither guest needs ARP, so only the test decides what each knows of the other.
  SilentHost() { shell("ip neighbour replace " + peer_address() + " dev lab0 lladdr " + peer_mac()); }

  static void answer_arp(bool answers) {
    shell(std::string("echo ") + (answers ? '0' : '8') + " >/proc/sys/net/ipv4/conf/lab0/arp_ignore");
  }

  // Gives the passive guest the request.
  static DAT_CR_HANDLE request(const Side& side, const Listener& listener) {
    const Contact contact = exchange(listener.contact);
    if (is_active()) side.ep.connect(contact);
    return is_active() ? nullptr : listener.evd.expect_request();
  }

  // One guest's entry for the other expires while the request waits for its accept.
  static void connect_after_forgetting(bool forgets) {
    const Host host(adapter_name());
    const Side side(host);
    const Listener listener(host.ia);
    DAT_CR_HANDLE pending = request(side, listener);
    answer_arp(false);
    meet("requested");
    if (forgets) shell("ip neighbour delete " + peer_address() + " dev lab0");
    meet("forgotten");

    if (!is_active()) side.ep.accept(pending, "kept meanwhile");
    if (forgets) expect_to_wait_while_others_connect(side);
    meet("searching");
    answer_arp(true);
    const DAT_EVENT established = side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    if (is_active()) {
      EXPECT_TRUE(private_data_of(established).starts_with("kept meanwhile"));
      side.ep.send(side.buffer.local(0, 8), 1);
      side.requests.expect_completion(1);
    } else {
      side.ep.receive(side.buffer.local(), 1);
      side.receives.expect_completion(1);
    }
    meet("done");
  }

 private:
  static void expect_to_wait_while_others_connect(const Side& side) {
    const std::string is_sought = "ip neighbour show " + peer_address() + " | grep -qE 'INCOMPLETE|FAILED'";
    EXPECT_TRUE(eventually([&] { return std::system(is_sought.c_str()) == 0; }));
    const Pair others(side.host);
    EXPECT_EQ(query(stand_in::queue_pairs().front()).qp_state, IBV_QPS_INIT);
    side.connection.expect_quiet();
  }
};
INSTANTIATE_TEST_SUITE_P(On, SilentHost, testing::Values("lab-cma"), adapter_label);

TEST_P(SilentHost, AnAcceptWaitsForArpWhileOthersConnect) { connect_after_forgetting(!is_active()); }

TEST_P(SilentHost, AReplyWaitsForArpWhileOthersConnect) { connect_after_forgetting(is_active()); }

// The requester's kernel sends its reject once, and then ignores the replies to a request it has forgotten.
TEST_P(SilentHost, AnAcceptEndsByItsDeadlineIfTheRequestersRejectWasLost) {
  const ScopedVariable impatient("DAPL_CM_HANDSHAKE_TIME_MS", "300");
  const Host host(adapter_name());
  Side side(host);
  const Listener listener(host.ia);
  DAT_CR_HANDLE pending = request(side, listener);
  meet("requested");
  if (is_active()) {
    shell("tc qdisc replace dev lab0 root netem loss 100%");
    side.ep.free();
    shell("tc qdisc delete dev lab0 root");
  }
  meet("abandoned");
  if (!is_active()) {
    const Capture errors(STDERR_FILENO);
    side.ep.receive(side.buffer.local(), 1);
    side.ep.accept(pending);
    side.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    side.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    side.connection.expect_quiet();
    EXPECT_NE(errors.text().find("DAPL_CM_HANDSHAKE_TIME_MS"), std::string::npos) << errors.text();
  }
  meet("done");
}

// A guest is lost when nothing that it sends gets out.
class SilentHostAtAnyStage : public TwoGuests {
 protected:
  class Lost {
   public:
    explicit Lost(bool this_guest) : this_guest_(this_guest) {
      meet("losing");
      if (this_guest_) shell("tc qdisc replace dev lab0 root netem loss 100%");
      meet("lost");
    }
    ~Lost() {
      EXPECT_NO_THROW(meet("noticed"));
      EXPECT_TRUE(!this_guest_ || std::system("tc qdisc delete dev lab0 root") == 0);
    }

   private:
    bool this_guest_;
  };

  SilentHostAtAnyStage() {
    shell("ip neighbour replace " + peer_address() + " dev lab0 lladdr " + peer_mac());
  }

  // Gives the passive guest the request.
  DAT_CR_HANDLE request() const {
    const Contact contact = exchange(listener.contact);
    if (is_active()) side.ep.connect(contact);
    return is_active() ? nullptr : listener.evd.expect_request();
  }

  // Only the times are shortened. The counts of retries are the default ones.
  const ScopedVariable times[5] = {{"DAPL_SCM_SILENCE_S", "4"},
                                   {"DAPL_UCM_REP_TIME", "4"},
                                   {"DAPL_UCM_RTU_TIME", "4"},
                                   {"DAPL_ACK_TIMER", "14"},
                                   {"DAPL_CM_HANDSHAKE_TIME_MS", "4000"}};
  const Host host{adapter_name()};
  const Side side{host};
  const Listener listener{host.ia};
};
ON_EVERY_ADAPTER(SilentHostAtAnyStage);

TEST_P(SilentHostAtAnyStage, FailsTheAcceptOfItsRequest) {
  DAT_CR_HANDLE pending = request();
  const Lost lost(is_active());
  if (is_active()) return;
  side.ep.accept(pending);
  side.connection.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST_P(SilentHostAtAnyStage, FailsARequestToIt) {
  if (DAT_CR_HANDLE pending = request()) side.ep.accept(pending);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const Lost lost(!is_active());
  if (!is_active()) return;
  side.ep.send(side.buffer.local(0, 8), 1);
  side.requests.expect_completion(1, DAT_DTO_ERR_TRANSPORT);
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
}

// rdma_cm leaves this stage to the kernel, whose minute cannot be shortened.
class SilentHostOfAHandshake : public SilentHostAtAnyStage {};
INSTANTIATE_TEST_SUITE_P(On, SilentHostOfAHandshake, testing::Values("lab-scm", "lab-ucm"), adapter_label);

TEST_P(SilentHostOfAHandshake, EndsAConnectThatItHasNotAnswered) {
  request();
  const Lost lost(!is_active());
  if (is_active()) side.connection.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

class SilentHostOfASocket : public SilentHostAtAnyStage {};
INSTANTIATE_TEST_SUITE_P(On, SilentHostOfASocket, testing::Values("lab-scm"), adapter_label);

TEST_P(SilentHostOfASocket, BreaksAnIdleConnectionAtBothEnds) {
  if (DAT_CR_HANDLE pending = request()) side.ep.accept(pending);
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  // Both, or the guest that gives up first would tell the other with a reset.
  const Lost lost(true);
  side.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
}

}  // namespace
}  // namespace verbs_test
