#include "tools/datinfo/peer_address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "tools/datinfo/trial.h"

namespace datinfo {

std::string PeerAddress::word_for(const sockaddr& address) {
  if (address.sa_family == AF_INET) return inet_ntoa(reinterpret_cast<const sockaddr_in&>(address).sin_addr);
  const std::span bytes(reinterpret_cast<const uint8_t*>(&address), sizeof(sockaddr_in6));
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

bool PeerAddress::is_loopback(const sockaddr& address) { return word_for(address).starts_with("127."); }

PeerAddress::PeerAddress(const std::string& word, const sockaddr& own) : word_(word) {
  if (word.size() == 2 * sizeof address_ && word.find_first_not_of("0123456789abcdef") == std::string::npos) {
    is_ip_ = false;
    for (size_t i = 0; i < sizeof address_; ++i)
      reinterpret_cast<uint8_t*>(&address_)[i] = std::stoi(word.substr(2 * i, 2), nullptr, 16);
    return;
  }
  const addrinfo hints{.ai_family = own.sa_family};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(word.c_str(), nullptr, &hints, &found))
    throw Failure(
        fmt::format(R"(address: "{}" is none for this adapter ({}); give the one that --listen prints)", word,
                    gai_strerror(error)));
  std::memcpy(&address_, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
}

int PeerAddress::try_call(int (*call)(int, const sockaddr*, socklen_t)) {
  const int descriptor = socket(get()->sa_family, SOCK_DGRAM, 0);
  const int error = descriptor < 0 || call(descriptor, get(), sizeof address_) != 0 ? errno : 0;
  close(descriptor);
  return error;
}

void PeerAddress::require_route() {
  if (const int error = is_ip_ ? try_call(connect) : 0)
    throw Failure(fmt::format(
        "route: this host has none to {} ({}); compare \"ip address\" and \"ip route\" on both hosts", word_,
        strerror(error)));
}

bool PeerAddress::is_this_hosts() { return is_ip_ && try_call(bind) == 0; }

}  // namespace datinfo
