#include "tools/datinfo/job/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_set>

#include "tools/datinfo/job/join.h"

namespace datinfo {
namespace {

using FindingKind = Finding::Kind;
using ProcessState = JobProcess::State;
using LinkState = JobConnection::State;

struct Wording {
  const char* name;
  const char* of_one;  // follows the name of the culprit
  const char* of_many;
};

// In the order of Finding::Kind.
constexpr std::array<Wording, 15> kWordings{{
    {"dead", "is dead or has exited", "are dead or have exited"},
    {"stopped", "is stopped", "are stopped"},
    {"frozen", "does not answer: it is frozen, or held up in the device",
     "do not answer: they are frozen, or held up in the device"},
    {"device_failed", "has a device that has failed", "have a device that has failed"},
    {"host_missing", "is on a host that did not report", "are on hosts that did not report"},
    {"missing", "is in no report: it is dead, has no adapter open, or its host did not report",
     "are in no report: they are dead, have no adapter open, or their hosts did not report"},
    {"no_receive", "posts no receive", "post no receive"},
    {"link", "", ""},
    {"broken", "has a connection that broke, by its link or a bad transfer; the log has the cause",
     "have connections that broke, by their link or a bad transfer; the log has the cause"},
    {"not_accepting", "does not accept connections", "do not accept connections"},
    {"no_call", "makes no call: it computes, or waits for something else",
     "make no call: they compute, or wait for something else"},
    {"unknown", "gives no status, as with OFA dapl or DAPL_STATUS=0",
     "give no status, as with OFA dapl or DAPL_STATUS=0"},
    {"deadlock", "waits, and nothing is in flight: a deadlock in the program",
     "all wait, and nothing is in flight: a deadlock in the program"},
    {"moving", "", ""},
    {"idle", "", ""},
}};

const Wording& wording_of(FindingKind kind) { return kWordings.at(static_cast<size_t>(kind)); }

std::string full_name(int32_t rank, int32_t pid, const std::string& host) {
  return rank >= 0 ? fmt::format("rank {} (pid {} on {})", rank, pid, host)
                   : fmt::format("pid {} on {}", pid, host);
}

// UD CM's addresses name a queue pair as well.
std::string_view host_part(std::string_view address) { return address.substr(0, address.find(" QPN")); }

bool is_connected(const JobConnection& connection) { return connection.state == LinkState::Connected; }

bool has_work(const JobConnection& connection) {
  return is_connected(connection) && connection.outstanding + connection.receives_posted != 0;
}

class JobJudge {
 public:
  explicit JobJudge(Job& job) : symbols_(job.symbols), unseen_(join_connections(job)) {
    for (const HostReport& host : job.hosts) index_host(host);
    // A child that a rank has forked has the rank's environment and libraries, but no adapter.
    std::erase_if(processes_, [&](const JobProcess* process) {
      return process->state == ProcessState::Unknown && answering_ranks_.contains(process->place.rank);
    });
    for (const JobProcess* process : processes_) {
      if (!process->answered()) silent_on_host_[process->host].push_back(process);
    }
  }

  std::vector<Finding> judge() && {
    find_missing_ranks();
    for (const JobProcess* process : processes_) judge_process(*process);
    for (const UnseenMessages& messages : unseen_) judge_unseen(messages);
    for (const JobProcess* process : processes_) {
      for (const JobConnection& connection : process->connections) judge_connection(*process, connection);
      if (process->state == ProcessState::Waiting) follow_waits(*process);
    }
    blame_silent_hosts();
    place_missing_ranks();

    std::vector<Finding> findings;
    for (auto& [kind, evidence] : evidence_) findings.push_back(worded(kind, evidence));
    // Reports that are missing hold nothing up if all who did report get on.
    const bool only_gaps = std::ranges::all_of(findings, [](const Finding& finding) {
      return finding.kind == FindingKind::HostMissing || finding.kind == FindingKind::Missing;
    });
    if (findings.empty() || (only_gaps && count(ProcessState::Moving) != 0 && !blocked_on_absent_))
      findings.insert(findings.begin(), overall());
    return findings;
  }

 private:
  struct Evidence {
    NameList culprits;
    NameList hosts;
    NameList waiters;
    std::string only_name;  // of the culprit, should there be just one
    NameList addresses;     // of peers of which nothing else is known
  };

  void index_host(const HostReport& host) {
    reported_hosts_.insert(host.host);
    const auto add_address = [&](Symbol address) {
      hosts_by_address_[host_part(symbols_[address])].insert(host.host);
    };
    for (const Symbol address : host.addresses) add_address(address);
    for (const JobProcess& process : host.processes) {
      processes_.push_back(&process);
      reported_hosts_.insert(process.own_host);
      if (process.answered() && process.place.rank >= 0) answering_ranks_.insert(process.place.rank);
      if (!process.connections.empty()) add_address(process.connections.front().address);
    }
  }

  size_t count(ProcessState state) const {
    return std::ranges::count_if(processes_,
                                 [&](const JobProcess* process) { return process->state == state; });
  }
  std::string name_of(const JobProcess& process) const {
    return full_name(process.place.rank, process.pid, symbols_[process.host]);
  }

  Evidence& blame(FindingKind kind, const JobProcess& culprit, const JobProcess* waiter = nullptr) {
    Evidence& evidence = evidence_[kind];
    if (blamed_.emplace(kind, &culprit).second) {
      add_process(evidence.culprits, culprit, symbols_);
      evidence.hosts.add_name(symbols_[culprit.host]);
      evidence.only_name = name_of(culprit);
    }
    if (waiter != nullptr) add_process(evidence.waiters, *waiter, symbols_);
    return evidence;
  }

  void blame_silent(const JobProcess& culprit, const JobProcess* waiter) {
    blame(culprit.state == ProcessState::Stopped  ? FindingKind::Stopped
          : culprit.state == ProcessState::Frozen ? FindingKind::Frozen
                                                  : FindingKind::Unknown,
          culprit, waiter);
  }

  void blame_link(const JobProcess& from, const JobProcess* to, const JobConnection* connection = nullptr) {
    Evidence& evidence = blame(FindingKind::Link, from);
    if (to != nullptr) blame(FindingKind::Link, *to);
    const std::string target = to != nullptr ? name_of(*to) : symbols_[connection->peer_address];
    if (!link_pairs_.emplace(&from, target).second) return;
    evidence.addresses.add_name(fmt::format("from {} to {}", name_of(from), target));
    ++links_of_host_[from.host];
    if (to != nullptr && to->host != from.host) ++links_of_host_[to->host];
  }

  void find_missing_ranks() {
    int64_t ranks = 0;
    for (const JobProcess* process : processes_) {
      ranks = std::max<int64_t>(ranks, process->place.ranks);
      if (process->place.rank >= 0) known_ranks_.insert(process->place.rank);
    }
    job_size_ = ranks;
    ranks_are_missing_ = std::distance(known_ranks_.begin(), known_ranks_.lower_bound(ranks)) < ranks;
  }

  void judge_process(const JobProcess& process) {
    if (process.state == ProcessState::Stopped || process.state == ProcessState::Frozen)
      blame_silent(process, nullptr);
    if (process.device_failed) blame(FindingKind::DeviceFailed, process);
    if (process.not_accepting) blame(FindingKind::NotAccepting, process);
    some_do_not_accept_ |= process.not_accepting;
  }

  void judge_unseen(const UnseenMessages& messages) {
    if (messages.count > messages.receives_posted) {
      blame(FindingKind::NoReceive, *messages.receiver, messages.sender);
      refused_.emplace(messages.sender, messages.receiver);
    } else if (messages.receiver_is_reading) {
      blame_link(*messages.sender, messages.receiver);
    }
  }

  void judge_connection(const JobProcess& process, const JobConnection& connection) {
    const JobProcess* const peer = connection.peer;
    if (connection.lacks_receive) blame(FindingKind::NoReceive, process, peer);
    if (connection.state == LinkState::Connecting) return judge_connect(process, connection);
    if (peer == nullptr) return judge_absent_peer(process, connection);
    if (!peer->answered()) {
      if (is_connected(connection) && is_held_up(process, connection)) blame_silent(*peer, &process);
    } else if (connection.refused) {
      blame(FindingKind::NoReceive, *peer, &process);
    } else if (connection.state == LinkState::Broken && process.state != ProcessState::Moving) {
      blame(FindingKind::Broken, process);
    } else if (connection.stuck && !refused_.contains({&process, peer})) {
      blame_link(process, peer);
    }
  }

  void judge_connect(const JobProcess& process, const JobConnection& connection) {
    if (!connection.stuck || !connection.active) return;
    if (some_do_not_accept_)
      return add_process(evidence_[FindingKind::NotAccepting].waiters, process, symbols_);
    const Symbol host = host_at(connection.peer_address, process.host);
    if (silent_on_host_.contains(host)) {
      waiters_on_host_[host].insert(&process);
    } else {
      blame_link(process, connection.peer, &connection);
    }
  }

  static bool is_held_up(const JobProcess& process, const JobConnection& connection) {
    return connection.stuck || (process.state == ProcessState::Waiting && !connection.moving);
  }

  // 0 if no host that has reported has this address. Several may, as with loopback; the asker's own comes
  // first.
  Symbol host_at(Symbol address, Symbol own_host) const {
    const auto found = hosts_by_address_.find(host_part(symbols_[address]));
    if (found == hosts_by_address_.end()) return 0;
    return found->second.contains(own_host) ? own_host : *found->second.begin();
  }

  void judge_absent_peer(const JobProcess& process, const JobConnection& connection) {
    const bool named = connection.peer_pid != 0;
    const bool held_up = is_held_up(process, connection);
    // A peer may disconnect and leave, and rdma_cm cannot tell that from its death.
    if (connection.state == LinkState::Closed && !ranks_are_missing_ &&
        !(held_up && job_size_ == 0 && !has_connection(process)))
      return;
    const Symbol host = named ? connection.peer_host : host_at(connection.peer_address, process.host);
    const bool reported = host != 0 && reported_hosts_.contains(host);
    if (reported && is_connected(connection)) {
      if (connection.moving) return;
      if (!named && silent_on_host_.contains(host)) {
        if (held_up) waiters_on_host_[host].insert(&process);
        return;
      }
    }
    // All ranks are there, so this one has only freed its end.
    if (!named && reported && !is_connected(connection) && job_size_ != 0 && !ranks_are_missing_) {
      if (connection.state == LinkState::Broken && held_up) blame(FindingKind::Broken, process);
      return;
    }

    Evidence& evidence = evidence_[reported ? FindingKind::Dead : FindingKind::HostMissing];
    if (held_up || connection.state == LinkState::Lost) add_process(evidence.waiters, process, symbols_);
    blocked_on_absent_ |=
        held_up || connection.state == LinkState::Lost || connection.state == LinkState::Broken;
    if (host != 0) evidence.hosts.add_name(symbols_[host]);
    if (!named) return evidence.addresses.add_name(symbols_[connection.peer_address]);
    evidence.only_name = full_name(connection.peer_rank, connection.peer_pid, symbols_[host]);
    if (connection.peer_rank < 0) return evidence.culprits.add_name(evidence.only_name);
    evidence.culprits.add_rank(connection.peer_rank);
    known_ranks_.insert(connection.peer_rank);
  }

  bool has_connection(const JobProcess& process) {
    const auto [place, is_new] = connected_.try_emplace(&process);
    if (is_new) place->second = std::ranges::any_of(process.connections, is_connected);
    return place->second;
  }

  // A process waits on the peers that it has work posted for. With none, it may be watching memory that any
  // peer writes. It is not held up while one of those moves.
  void follow_waits(const JobProcess& process) {
    const auto awaits = std::ranges::any_of(process.connections, has_work) ? has_work : is_connected;
    std::vector<const JobProcess*> idle_peers;
    for (const JobConnection& connection : process.connections) {
      if (!awaits(connection) || connection.peer == nullptr) continue;
      if (connection.peer->state == ProcessState::Moving) return;
      if (connection.peer->state == ProcessState::NoCall) idle_peers.push_back(connection.peer);
    }
    for (const JobProcess* peer : idle_peers) {
      if (!blamed_.contains({FindingKind::NoReceive, peer})) blame(FindingKind::NoCall, *peer, &process);
    }
  }

  // A connection whose other end is on a host with processes that cannot answer is taken to be theirs.
  void blame_silent_hosts() {
    for (const auto& [host, waiters] : waiters_on_host_) {
      std::map<ProcessState, const JobProcess*> one_of_each;
      for (const JobProcess* silent : silent_on_host_[host]) {
        blame_silent(*silent, nullptr);
        one_of_each[silent->state] = silent;
      }
      for (const auto& [state, silent] : one_of_each) {
        for (const JobProcess* waiter : waiters) blame_silent(*silent, waiter);
      }
    }
  }

  // On verbs a connection does not name its peer. If all peers that are absent are dead, or all are on hosts
  // that did not report, then so are the ranks that are in no report.
  void place_missing_ranks() {
    std::vector<Evidence*> unnamed;
    for (const FindingKind kind : {FindingKind::Dead, FindingKind::HostMissing}) {
      if (const auto found = evidence_.find(kind);
          found != evidence_.end() && !found->second.addresses.empty())
        unnamed.push_back(&found->second);
    }
    int64_t next = 0;
    known_ranks_.insert(job_size_);
    for (const int64_t rank : known_ranks_) {
      if (rank > job_size_) break;
      if (next < rank)
        (unnamed.size() == 1 ? *unnamed[0] : evidence_[FindingKind::Missing])
            .culprits.add_ranks(next, rank - 1);
      next = rank + 1;
    }
  }

  std::string link_sentence(const Evidence& evidence) const {
    std::vector<Symbol> common;
    for (const auto& [host, links] : links_of_host_) {
      if (links == link_pairs_.size()) common.push_back(host);
    }
    const bool one_host = common.size() == 1 && links_of_host_.size() > 2;
    return fmt::format("data does not arrive {}; check the link{}", evidence.addresses.text(),
                       one_host ? fmt::format(" of {}, which all of these share", symbols_[common[0]]) : "");
  }

  Finding worded(FindingKind kind, const Evidence& evidence) const {
    Finding finding{kind, evidence.culprits, evidence.hosts, evidence.waiters};
    if (kind == FindingKind::Link) {
      finding.sentence = link_sentence(evidence);
      return finding;
    }
    std::string subject = evidence.culprits.text();
    if (evidence.culprits.empty()) {
      for (const std::string& address : evidence.addresses.names())
        finding.culprits.add_name("the peer at " + address);
      subject = finding.culprits.text();
    }
    if (evidence.culprits.size() == 1 && !evidence.only_name.empty()) {
      subject = evidence.only_name;
    } else if (!evidence.hosts.empty()) {
      subject += fmt::format(" (on {})", evidence.hosts.text());
    } else if (!evidence.culprits.empty() && !evidence.addresses.empty()) {
      subject += fmt::format(" (at {})", evidence.addresses.text());
    }
    const bool one = finding.culprits.size() == 1;
    finding.sentence =
        fmt::format("{} {}", subject, one ? wording_of(kind).of_one : wording_of(kind).of_many);
    if (!evidence.waiters.empty()) {
      finding.sentence += fmt::format("; {} {} on {}", evidence.waiters.text(),
                                      evidence.waiters.size() == 1 ? "waits" : "wait", one ? "it" : "them");
    }
    return finding;
  }

  // For a job without a culprit.
  Finding overall() {
    if (count(ProcessState::Moving) != 0)
      return {.kind = FindingKind::Moving, .sentence = "the job is moving"};
    Finding deadlock{FindingKind::Deadlock};
    NameList unpolled;
    for (const JobProcess* process : processes_) {
      if (process->state != ProcessState::Waiting || !has_connection(*process)) continue;
      add_process(deadlock.culprits, *process, symbols_);
      if (std::ranges::any_of(process->connections,
                              [](const JobConnection& end) { return end.outstanding != 0; }))
        add_process(unpolled, *process, symbols_);
    }
    if (deadlock.culprits.empty()) {
      return {.kind = FindingKind::Idle,
              .sentence = processes_.empty() ? "no process uses DAT on these hosts"
                                             : "nothing moves, and no process waits for a peer"};
    }
    const Wording& wording = wording_of(FindingKind::Deadlock);
    deadlock.sentence = fmt::format("{} {}", deadlock.culprits.text(),
                                    deadlock.culprits.size() == 1 ? wording.of_one : wording.of_many);
    if (!unpolled.empty())
      deadlock.sentence +=
          fmt::format(", unless a link has lost RDMA requests of {} that nobody polls for", unpolled.text());
    return deadlock;
  }

  const SymbolTable& symbols_;
  const std::vector<UnseenMessages> unseen_;

  // What has been reported.
  std::vector<const JobProcess*> processes_;
  std::unordered_set<Symbol> reported_hosts_;
  std::unordered_map<std::string_view, std::set<Symbol>> hosts_by_address_;
  std::unordered_map<Symbol, std::vector<const JobProcess*>> silent_on_host_;
  std::unordered_map<const JobProcess*, bool> connected_;
  std::unordered_set<int32_t> answering_ranks_;
  std::set<int64_t> known_ranks_;  // in a report, or named by a peer
  int64_t job_size_ = 0;           // 0 if no launcher says
  bool ranks_are_missing_ = false;
  bool some_do_not_accept_ = false;

  // What has been found.
  std::map<FindingKind, Evidence> evidence_;
  std::set<std::pair<FindingKind, const JobProcess*>> blamed_;
  std::set<std::pair<const JobProcess*, const JobProcess*>> refused_;  // senders, with the receiver
  std::set<std::pair<const JobProcess*, std::string>> link_pairs_;
  std::map<Symbol, size_t> links_of_host_;
  std::map<Symbol, std::set<const JobProcess*>> waiters_on_host_;
  bool blocked_on_absent_ = false;
};

}  // namespace

std::vector<Finding> judge_job(Job& job) { return JobJudge(job).judge(); }

const char* name_of(Finding::Kind kind) { return wording_of(kind).name; }

void add_process(NameList& list, const JobProcess& process, const SymbolTable& symbols) {
  if (process.place.rank >= 0) return list.add_rank(process.place.rank);
  list.add_name(full_name(dapl::kNoRank, process.pid, symbols[process.host]));
}

}  // namespace datinfo
