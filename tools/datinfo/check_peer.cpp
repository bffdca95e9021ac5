// "datinfo --check NAME --listen" on one host, and "--peer ADDRESS" on another.
//
// Each step needs one thing more than the last, so the first that fails names the fault. A connection is set
// up by IP or by management datagrams; the first message is what needs GIDs that reach each other; and only a
// large one needs the whole path to carry full packets.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <sstream>

#include "tools/datinfo/end.h"
#include "tools/datinfo/peer_address.h"

namespace datinfo {
namespace {

// What each end tells the other, as private data: "MTU GID". Every provider carries this much.
constexpr size_t kIntroductionBytes = 48;

class PeerCheck {
 public:
  PeerCheck(const std::string& name, const Options& options, const Note& note)
      : name_(name), options_(options), note_(note), adapter_(name) {
    std::iota(memory_.begin(), memory_.begin() + kWords, 0x0123456789abcdef);
    introduction_ = fmt::format("{} {}", mtu_, gid_);
    introduction_.resize(kIntroductionBytes);
    for (const DAT_SEG_LENGTH length : {kSmall, kBytes}) {
      DAT_LMR_TRIPLET segment = segment_at(arrival_word(length), length);
      require(dat_ep_post_recv(end_.ep, 1, &segment, kCookie, kSignalled), "dat_ep_post_recv");
    }
  }

  void run(int terminal) {
    note_path(adapter_, note_);
    options_.listen ? await_peer(terminal) : reach_peer();
    step("small_message", [&] {
      exchange(kSmall,
               fmt::format("GID: the hosts connect, but no message crosses between {} here and {} there; "
                           "compare ibv_devinfo -v on both, and set DAPL_IB_GID_INDEX to GIDs of one network",
                           gid_, peer_gid_));
    });
    step("large_message", [&] {
      exchange(
          kBytes,
          fmt::format("MTU: small messages cross and large ones do not, with packets of {} bytes here and "
                      "{} there; give both hosts and the switches between them the same MTU",
                      mtu_, peer_mtu_));
    });
    // The listener is the last to learn that all has arrived, so it disconnects.
    if (options_.listen) require(dat_ep_disconnect(end_.ep, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
    next_event(end_.connections, timeout_);
  }

 private:
  static constexpr DAT_SEG_LENGTH kSmall = sizeof(uint64_t);

  template <class Body>
  void step(const char* name, Body body) {
    note_({"checks", name, "failed"});  // It stands if the step throws, hangs or crashes.
    body();
    note_({"checks", name, "ok"});
  }

  const sockaddr& own_address() const { return *adapter_.limits.ia_address_ptr; }

  void await_peer(int terminal) {
    DAT_EVD_HANDLE requests = make_evd(adapter_, DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    if (const DAT_RETURN status =
            dat_psp_create(adapter_.ia, options_.qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp))
      throw Failure(
          fmt::format("cannot listen on qualifier {}; choose another with --qualifier", options_.qualifier),
          status);
    dprintf(terminal, "datinfo: waiting for: datinfo --check %s --peer %s --qualifier %u\n%s", name_.c_str(),
            PeerAddress::word_for(own_address()).c_str(), options_.qualifier,
            PeerAddress::is_loopback(own_address())
                ? "datinfo: this entry is on loopback, which no other host can reach\n"
                : "");
    step("connect", [&] {
      DAT_EVENT request{};
      DAT_COUNT remaining = 0;
      if (dat_evd_wait(requests, std::chrono::microseconds(kListenTime).count(), 1, &request, &remaining) !=
          DAT_SUCCESS)
        throw Failure("no request came; run the other command in time, and see what it reports");
      DAT_CR_HANDLE cr = request.event_data.cr_arrival_event_data.cr_handle;
      DAT_CR_PARAM request_data{};
      require(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request_data), "dat_cr_query");
      learn_of_peer(request_data.private_data, request_data.private_data_size);
      require(dat_cr_accept(cr, end_.ep, kIntroductionBytes, introduction_.data()), "dat_cr_accept");
      expect_event(end_.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    });
  }

  void reach_peer() {
    std::optional<PeerAddress> peer;
    step("address", [&] {
      peer.emplace(options_.peer, own_address());
      if (PeerAddress::is_loopback(own_address()) != PeerAddress::is_loopback(*peer->get()))
        throw Failure(
            fmt::format("address: the entry is on loopback {}, and serves one host; on both hosts, "
                        "name the interface that joins them in dat.conf or in DAPL_SOFT_NETDEV",
                        PeerAddress::is_loopback(own_address()) ? "here" : "there"));
    });
    step("route", [&] { peer->require_route(); });
    step("connect", [&] {
      require(dat_ep_connect(end_.ep, peer->get(), options_.qualifier, timeout_, kIntroductionBytes,
                             introduction_.data(), DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
              "dat_ep_connect");
      const DAT_EVENT event = next_event(end_.connections);
      if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) throw why_unconnected(event, *peer);
      const DAT_CONNECTION_EVENT_DATA& reply = event.event_data.connect_event_data;
      learn_of_peer(reply.private_data, reply.private_data_size);
    });
  }

  Failure why_unconnected(const DAT_EVENT& event, PeerAddress& peer) const {
    switch (event.event_number) {
      case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
        return Failure(fmt::format(
            "address: {} {}; start --listen there first, with the same provider and an address that only "
            "that host has",
            options_.peer,
            peer.is_this_hosts() ? "is this host's own, and nobody listens here" : "answers, but refuses"));
      case DAT_CONNECTION_EVENT_TIMED_OUT:
      case DAT_CONNECTION_EVENT_UNREACHABLE:
        return Failure(
            fmt::format("route: {} cannot be reached from {}; ping it over that interface, and check "
                        "firewalls and the log below",
                        options_.peer, PeerAddress::word_for(own_address())));
      default: return unexpected(event);
    }
  }

  void learn_of_peer(const void* private_data, DAT_COUNT size) {
    const char* text = size > 0 ? static_cast<const char*>(private_data) : "";
    std::istringstream(std::string(text, strnlen(text, size))) >> peer_mtu_ >> peer_gid_;
  }

  // The memory holds what both ends send, then the large message as it arrives, then the small one.
  static size_t arrival_word(DAT_SEG_LENGTH length) { return length == kSmall ? 2 * kWords : kWords; }
  DAT_LMR_TRIPLET segment_at(size_t word, DAT_SEG_LENGTH length) const {
    return {end_.local.virtual_address + word * sizeof(uint64_t), length, end_.local.lmr_context};
  }

  // The next message may arrive before the last one's send has completed, so both kinds are counted.
  void await(const int& completed) {
    while (completed < round_) {
      const DAT_EVENT done = expect_completion(end_.completions, timeout_);
      ++(done.event_data.dto_completion_event_data.user_cookie.as_ptr == &sent_ ? sent_ : received_);
    }
  }

  // The connecting side sends first, as iWARP needs, and the listener answers with the same bytes.
  void exchange(DAT_SEG_LENGTH length, const std::string& diagnosis) {
    ++round_;
    try {
      DAT_LMR_TRIPLET message = segment_at(0, length);
      if (options_.listen) await(received_);
      require(dat_ep_post_send(end_.ep, 1, &message, {.as_ptr = &sent_}, kSignalled), "dat_ep_post_send");
      await(options_.listen ? sent_ : received_);
    } catch (const Failure&) {
      if (!adapter_.is_software()) throw Failure(diagnosis);
      throw Failure(
          fmt::format("{}: the hosts connect over TCP, but a message of {} bytes does not cross; check "
                      "firewalls, and the MTU of each hop",
                      length == kSmall ? "route" : "MTU", length));
    }
    verify(std::memcmp(memory_.data(), &memory_[arrival_word(length)], length) == 0);
  }

  const std::string name_;
  const Options& options_;
  const Note& note_;
  const DAT_TIMEOUT timeout_ = std::min(options_.timeout.count(), 3600.0) * 1e6;
  std::vector<uint64_t> memory_ = std::vector<uint64_t>(2 * kWords + 1);
  Adapter adapter_;
  End end_{adapter_, memory_};
  const std::string gid_ = adapter_.attribute("DAT_IB_GID");
  const std::string mtu_ = adapter_.attribute("DAT_IB_TRANSPORT_MTU");
  std::string introduction_;
  std::string peer_gid_;
  std::string peer_mtu_;
  int round_ = 0;
  int sent_ = 0;
  int received_ = 0;
};

}  // namespace

void check_peer(const std::string& name, const Options& options, int terminal, const Note& note) {
  PeerCheck(name, options, note).run(terminal);
}

}  // namespace datinfo
