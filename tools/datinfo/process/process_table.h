// What /proc tells of the processes that use DAT.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dapl/base/launcher.h"

namespace datinfo {

struct Process {
  int pid = 0;
  int own_pid = 0;  // what it calls itself, which differs in a container
  std::string program;
  bool stopped = false;
  dapl::JobPlace place;
  // The status sockets that bear its number. A process in another container may have the same.
  std::vector<std::string> sockets;
};

// Nothing if it does not exist, or is hidden from this user.
std::optional<Process> find_process(int pid);

// The processes in this network namespace that have a status socket or have loaded a provider, in the order
// of their ranks. They are this user's, or for root everyone's.
std::vector<Process> dat_processes();

bool is_stopped(int pid);
// False only if it is known to be in another network namespace.
bool shares_our_network(int pid);
std::string host_name();

}  // namespace datinfo
