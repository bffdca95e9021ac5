// How the parameter of a dat.conf entry becomes an address, which every provider leaves to the core.
#include "dapl/net/address.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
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
