// The public API, and the few conveniences that C++ needs to call it.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>
// The extensions rely on the two headers above.
#include <dat2/dat_ib_extensions.h>

#include <cstdint>
#include <cstring>

inline DAT_EVD_FLAGS operator|(DAT_EVD_FLAGS a, DAT_EVD_FLAGS b) { return DAT_EVD_FLAGS(+a | +b); }
inline DAT_COMPLETION_FLAGS operator|(DAT_COMPLETION_FLAGS a, DAT_COMPLETION_FLAGS b) {
  return DAT_COMPLETION_FLAGS(+a | +b);
}
inline DAT_MEM_PRIV_FLAGS operator|(DAT_MEM_PRIV_FLAGS a, DAT_MEM_PRIV_FLAGS b) {
  return DAT_MEM_PRIV_FLAGS(+a | +b);
}

namespace support {

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }

inline DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT& event) {
  DAT_IB_EXTENSION_EVENT_DATA data;
  std::memcpy(&data, event.event_extension_data, sizeof data);
  return data;
}

// An adapter's address by value. Nothing reports its length, so it is always the full 28 bytes.
struct Address {
  sockaddr_in6 bytes{};

  static Address copy_of(const sockaddr* address) {
    Address copy;
    std::memcpy(&copy.bytes, address, sizeof copy.bytes);
    return copy;
  }
  // The API takes no pointer to const, but never writes through this one.
  DAT_IA_ADDRESS_PTR get() const { return reinterpret_cast<sockaddr*>(const_cast<sockaddr_in6*>(&bytes)); }
  bool is_ipv4() const { return bytes.sin6_family == AF_INET; }
  bool operator==(const Address& other) const { return std::memcmp(&bytes, &other.bytes, sizeof bytes) == 0; }
};

// Where a service point can be reached.
struct Contact {
  Address address;
  DAT_CONN_QUAL qualifier = 0;
};

}  // namespace support
