#include "tools/datinfo/job/join.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <unordered_map>

namespace datinfo {
namespace {

// What both ends know of a connection. An end is named by its process where the handshake carries that, as
// the software provider's does, and else by its address.
struct ConnectionKey {
  bool operator==(const ConnectionKey&) const = default;

  uint64_t passive;
  uint64_t active;
  uint64_t qualifier;
  uint64_t port;  // the active side's; 0 where the transport has none
};

struct ConnectionEnd {
  ConnectionKey key;
  const JobProcess* process;
  JobConnection* connection;
};
using Ends = std::span<const ConnectionEnd>;

uint64_t process_key(Symbol host, int32_t pid) { return uint64_t{static_cast<uint32_t>(pid)} << 32 | host; }

ConnectionKey key_of(const JobProcess& process, const JobConnection& connection) {
  const bool named = connection.peer_pid != 0;
  const uint64_t own = named ? process_key(process.own_host, process.own_pid) : connection.address;
  const uint64_t peer =
      named ? process_key(connection.peer_host, connection.peer_pid) : connection.peer_address;
  return {connection.active ? peer : own, connection.active ? own : peer, connection.qualifier,
          connection.port};
}

// Finds the peers that a connection names, also those that have freed their end or cannot answer.
void find_named_peers(Job& job) {
  std::unordered_map<uint64_t, const JobProcess*> by_name;
  std::unordered_map<int32_t, const JobProcess*> silent_by_rank;
  for (const HostReport& host : job.hosts) {
    for (const JobProcess& process : host.processes) {
      by_name[process_key(process.own_host, process.own_pid)] = &process;
      // One that cannot answer may be in a container that has a host name of its own.
      if (!process.answered() && process.place.rank >= 0) silent_by_rank[process.place.rank] = &process;
    }
  }
  for (HostReport& host : job.hosts) {
    for (JobProcess& process : host.processes) {
      for (JobConnection& connection : process.connections) {
        if (connection.peer_pid == 0) continue;
        if (const auto named = by_name.find(process_key(connection.peer_host, connection.peer_pid));
            named != by_name.end()) {
          connection.peer = named->second;
        } else if (const auto silent = silent_by_rank.find(connection.peer_rank);
                   silent != silent_by_rank.end() && silent->second->own_pid == connection.peer_pid) {
          connection.peer = silent->second;
        }
      }
    }
  }
}

void count_unseen(Ends senders, Ends receivers, std::vector<UnseenMessages>& unseen) {
  uint64_t sent = 0;
  uint64_t outstanding = 0;
  uint64_t received = 0;
  UnseenMessages messages{senders[0].process, receivers[0].process, 0, 0, true};
  for (const ConnectionEnd& end : senders) {
    sent += end.connection->sent;
    outstanding += end.connection->outstanding;
  }
  for (const ConnectionEnd& end : receivers) {
    received += end.connection->received;
    messages.receives_posted += end.connection->receives_posted;
    messages.receiver_is_reading &= end.connection->reading;
  }
  // The hosts report at different times, and a program can reset its counters. What has completed has
  // arrived.
  messages.count = sent > received ? std::min(sent - received, outstanding) : 0;
  if (messages.count != 0) unseen.push_back(messages);
}

// `group` has one key, with the passive ends first.
void join_group(Ends group, std::vector<UnseenMessages>& unseen) {
  const size_t passive_count =
      std::ranges::count_if(group, [](const ConnectionEnd& end) { return !end.connection->active; });
  const Ends passive = group.first(passive_count);
  const Ends active = group.subspan(passive_count);
  const auto of_one_process = [](Ends ends) {
    return !ends.empty() && std::ranges::all_of(ends, [&](const ConnectionEnd& end) {
      return end.process == ends[0].process;
    });
  };
  if (!of_one_process(passive) || !of_one_process(active)) return;
  for (const ConnectionEnd& end : group)
    end.connection->peer = (end.connection->active ? passive : active)[0].process;

  const bool still = std::ranges::all_of(group, [](const ConnectionEnd& end) {
    return end.connection->state == JobConnection::State::Connected && !end.connection->moving;
  });
  if (!still || passive.size() != active.size()) return;
  count_unseen(active, passive, unseen);
  count_unseen(passive, active, unseen);
}

void join_equal_keys(std::vector<ConnectionEnd>& ends, std::vector<UnseenMessages>& unseen) {
  std::ranges::sort(ends, {}, [](const ConnectionEnd& end) {
    return std::tie(end.key.passive, end.key.active, end.key.qualifier, end.key.port, end.connection->active);
  });
  for (size_t first = 0, end = 0; first < ends.size(); first = end) {
    while (end < ends.size() && ends[end].key == ends[first].key) ++end;
    join_group(Ends(ends).subspan(first, end - first), unseen);
  }
}

}  // namespace

std::vector<UnseenMessages> join_connections(Job& job) {
  find_named_peers(job);
  std::vector<ConnectionEnd> ends;
  for (HostReport& host : job.hosts) {
    for (JobProcess& process : host.processes) {
      for (JobConnection& connection : process.connections)
        ends.push_back({key_of(process, connection), &process, &connection});
    }
  }
  std::vector<UnseenMessages> unseen;
  join_equal_keys(ends, unseen);

  // With socket CM, the passive side knows the address that the kernel chose for the TCP connection, which
  // need not be that of the adapter. The port then has to do.
  std::erase_if(ends, [](const ConnectionEnd& end) {
    return end.connection->peer != nullptr || end.connection->peer_pid != 0 || end.key.port == 0;
  });
  for (ConnectionEnd& end : ends) end.key.active = 0;
  join_equal_keys(ends, unseen);
  return unseen;
}

}  // namespace datinfo
