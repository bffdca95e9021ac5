// The places and restrictions that the software provider must work under.
#pragma once

#include <string>

#include "dapl/base/descriptor.h"

namespace soft_test {

// An environment entry for a child, which confines itself before main().
inline const std::string kInOwnPidNamespace = "SOFT_TEST_CONFINE=pid";

// Whether this process is root, if only of a user namespace that it made at start-up.
bool can_make_namespaces();
bool can_become_another_user();

// Makes a system call fail in every thread of this process, for good.
void forbid_system_call(long number);
// The same for fcntl(F_GET_SEALS), and for sockets of NETLINK_SOCK_DIAG.
void forbid_reading_seals();
void forbid_sock_diag();
// The kernel drops all packets that come for this socket from now on, as if its host were lost.
void ignore_input(const dapl::Descriptor& socket);
// Every thread becomes that other user.
void become_another_user();
// /proc/sys/vm/overcommit_memory reads as this.
void pretend_overcommit_mode_in_this_thread(char mode);
// Makes its sends on sockets fail with ENOBUFS, for good.
void starve_sends_of_this_thread();

// Two new network namespaces joined by a link that is veth0 in both. The calling thread is in the near one
// while this lives.
class TwoHosts {
 public:
  // Each is what follows "ip address add".
  TwoHosts(const std::string& near_address, const std::string& far_address);
  ~TwoHosts();

  // A child that `make` starts is in the far namespace.
  template <class Make>
  auto on_far_host(Make make) const {
    const Visit visit(far_, near_);
    return make();
  }

  // Runs a command of ip(8) on the near host.
  static void ip(const std::string& arguments);

  // From now on the far host hears and answers nothing, and the near one is not told.
  void partition() const;

 private:
  struct Visit {
    Visit(const dapl::Descriptor& to, const dapl::Descriptor& back);
    ~Visit();
    const dapl::Descriptor& home;
  };

  dapl::Descriptor original_;
  dapl::Descriptor far_;
  dapl::Descriptor near_;
};

}  // namespace soft_test
