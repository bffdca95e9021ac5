// The places and restrictions that the software provider must work under.
#pragma once

#include <string>

#include "dapl/base/descriptor.h"

namespace soft_test {

// Environment entries for a child, which confines itself before main().
inline const std::string kAsAnotherUser = "SOFT_TEST_CONFINE=user";
inline const std::string kInOwnPidNamespace = "SOFT_TEST_CONFINE=pid";
inline const std::string kUnderSeccomp = "SOFT_TEST_CONFINE=seccomp";

// Whether this process is root, if only of a user namespace that it made at start-up.
bool can_make_namespaces();
bool can_become_another_user();

// Makes process_vm_writev and process_vm_readv fail with EPERM in every thread, as Docker's profile used to.
void forbid_cross_copy();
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
