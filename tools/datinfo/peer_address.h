// An adapter's address as one word that a user carries from one host's datinfo to another's.
#pragma once

#include <dat2/udat.h>

#include <string>

namespace datinfo {

// The address of an adapter on another host. Failures are thrown as Failure.
class PeerAddress {
 public:
  // IPv4 stays readable. Any other address is written as its bytes, since UD CM's is no IP address.
  static std::string word_for(const sockaddr& address);
  static bool is_loopback(const sockaddr& address);

  // From such a word, or a host's name or IP address in the family of the adapter's own.
  PeerAddress(const std::string& word, const sockaddr& own);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address_); }

  // Both ask the kernel, and send nothing.
  void require_route();
  bool is_this_hosts();

 private:
  // Gives errno, or 0 if the call succeeds on a datagram socket.
  int try_call(int (*call)(int, const sockaddr*, socklen_t));

  std::string word_;
  bool is_ip_ = true;
  sockaddr_in6 address_{};
};

}  // namespace datinfo
