// Finds the two ends of each connection in the reports of a job.
#pragma once

#include <vector>

#include "tools/datinfo/job/host_report.h"

namespace datinfo {

// The messages from one process to another that have been posted and that the receiver has not seen complete.
// Connections that the ends cannot tell apart count as one.
struct UnseenMessages {
  const JobProcess* sender;
  const JobProcess* receiver;
  uint64_t count;
  uint64_t receives_posted;
  bool receiver_is_reading;
};

// Sets JobConnection::peer wherever the peer is in a report. Gives the unseen messages of the connections on
// which nothing moves.
std::vector<UnseenMessages> join_connections(Job& job);

}  // namespace datinfo
