// How the parameter of a dat.conf entry becomes an address, which every provider leaves to the core.
#include "dapl/net/address.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <net/if.h>
#include <netdb.h>

#include "dapl/base/error.h"

namespace {

int name_lookups = 0;

dapl::Error refusal_of(const char* parameter) {
  try {
    dapl::local_address(parameter);
  } catch (const dapl::Error& error) {
    return error;
  }
  return dapl::Error(DAT_SUCCESS);
}

TEST(LocalAddress, AnAbsentInterfaceIsRefusedByNameWithNoLookup) {
  name_lookups = 0;
  const dapl::Error error = refusal_of("absent0");
  EXPECT_EQ(error.code(), dapl::failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE));
  EXPECT_NE(std::string(error.what()).find("\"absent0\""), std::string::npos) << error.what();
  EXPECT_EQ(name_lookups, 0);
}

TEST(LocalAddress, AnInterfaceOrANumberNeedsNoLookup) {
  name_lookups = 0;
  EXPECT_STREQ(dapl::local_address("lo").text().data(), "127.0.0.1");
  EXPECT_STREQ(dapl::local_address("127.0.0.1").text().data(), "127.0.0.1");
  EXPECT_EQ(name_lookups, 0);
}

TEST(LocalAddress, OnlyTheHostsOwnNameIsLookedUp) {
  name_lookups = 0;
  EXPECT_EQ(refusal_of("localhost").code(), dapl::failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE));
  EXPECT_EQ(name_lookups, 1);
}

TEST(LocalAddress, ASubnetNamesThisHostsAddressInIt) {
  EXPECT_STREQ(dapl::local_address("127.0.0.0/8").text().data(), "127.0.0.1");
  EXPECT_STREQ(dapl::local_address("127.0.0.0/31").text().data(), "127.0.0.1");
  EXPECT_EQ(refusal_of("127.0.0.2/31").code(), dapl::failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE));
  for (const char* text :
       {"127.0.0.0/33", "127.0.0.0/", "127.0.0.0/8x", "/8", "lo/8", "::1/129", "127.0.0.0/-1"})
    EXPECT_EQ(refusal_of(text).code(), dapl::failure(DAT_INVALID_PARAMETER)) << text;
}

dapl::Address ip(const char* text) {
  dapl::Address address;
  address.any.sa_family = inet_pton(AF_INET, text, &address.v4.sin_addr) == 1 ? AF_INET : AF_INET6;
  inet_pton(AF_INET6, text, &address.v6.sin6_addr);
  return address;
}

TEST(ReachableAddress, PassesOverWhatOtherHostsCannotReach) {
  using Kind = dapl::InterfaceAddress::Kind;
  constexpr unsigned kUp = IFF_UP | IFF_RUNNING;
  // From the worst to the best.
  std::vector<dapl::InterfaceAddress> interfaces{
      {"down0", 0, ip("192.0.2.9"), 24},
      {"lo", kUp | IFF_LOOPBACK, ip("127.0.0.1"), 8},
      {"unplugged0", IFF_UP, ip("192.0.2.8"), 24},
      {"idrac", kUp, ip("169.254.0.2"), 16},
      {"eth7", kUp, ip("192.0.2.7"), 24, Kind::Internal},
      {"lo", kUp | IFF_LOOPBACK, ip("192.0.2.10"), 32, Kind::Virtual},
      {"eth6", kUp, ip("192.0.2.6"), 24, Kind::Virtual},
      {"eth5", kUp, ip("2001:db8::5"), 64},
      {"eth8", kUp, ip("192.0.2.11"), 24, Kind::Network, true},
      {"eth4", kUp, ip("192.0.2.4"), 32},
      {"ib0", kUp, ip("192.0.2.3"), 24},
      {"libvirt0", kUp, ip("192.0.2.2"), 24}};
  for (; interfaces.size() > 1; interfaces.pop_back()) {
    EXPECT_STREQ(dapl::reachable_address(interfaces).value_or(dapl::Address()).text().data(),
                 interfaces.back().address.text().data());
  }
  EXPECT_FALSE(dapl::reachable_address(interfaces));
}

TEST(ReachableAddress, AutoIsOneOfThisHosts) {
  EXPECT_NE(dapl::advice_on_own_address(dapl::local_address("auto"), "mend it"), "");
}

TEST(OwnAddress, OnlyOneOfThisHostsGetsAdvice) {
  const std::string advice = dapl::advice_on_own_address(ip("127.0.0.1"), "mend it");
  EXPECT_NE(advice.find("serves one host, so if the peer is on another, mend it"), std::string::npos)
      << advice;
  EXPECT_EQ(dapl::advice_on_own_address(ip("2001:db8::dead"), "mend it"), "");
}

}  // namespace

// A resolver that counts the questions and answers none.
int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  if (hints == nullptr || (hints->ai_flags & AI_NUMERICHOST) == 0) {
    ++name_lookups;
    return EAI_AGAIN;
  }
  return reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"))(name, service, hints,
                                                                                   found);
}
