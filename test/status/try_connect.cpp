// try_connect LOCAL PEER PORT prints what the library would log of a TCP connect that fails.
#include <arpa/inet.h>
#include <poll.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "dapl/net/network_fault.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  dapl::Address local;
  dapl::Address peer;
  local.v4.sin_family = peer.v4.sin_family = AF_INET;
  inet_pton(AF_INET, argv[1], &local.v4.sin_addr);
  inet_pton(AF_INET, argv[2], &peer.v4.sin_addr);
  peer = peer.with_port(std::atoi(argv[3]));

  pollfd tcp{.fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), .events = POLLOUT};
  int error = 0;
  if (bind(tcp.fd, &local.any, local.length()) != 0 || connect(tcp.fd, &peer.any, peer.length()) != 0)
    error = errno;
  socklen_t size = sizeof error;
  if (error == EINPROGRESS && poll(&tcp, 1, -1) == 1) getsockopt(tcp.fd, SOL_SOCKET, SO_ERROR, &error, &size);
  std::puts(dapl::connect_fault(error, local, peer, tcp.fd, "REMEDY").text.data());
}
