#pragma once

#include <string>

#include "test/support/evd.h"

namespace support {

// An open interface adapter. Its destructor, and free(), close it abruptly.
class Adapter : public Handle {
 public:
  explicit Adapter(const std::string& name, DAT_COUNT async_length = 64);

  const Evd& async_evd() const { return async_evd_; }
  const DAT_IA_ATTR& limits() const { return limits_; }
  const DAT_PROVIDER_ATTR& provider() const { return provider_; }
  Address address() const { return Address::copy_of(limits_.ia_address_ptr); }
  // A named provider, transport or vendor attribute; empty if there is none.
  std::string attribute(const std::string& name) const;
  bool supports(const std::string& name) const { return attribute(name) == "TRUE"; }
  // On iWARP a request completes once it has left this host, and a send that finds no receive breaks the
  // connection.
  bool is_iwarp() const { return supports("DAT_IB_ACTIVE_SENDS_FIRST"); }
  bool makes_sends_wait() const { return !is_iwarp(); }
  // These devices have defects which no provider can hide.
  bool is_soft_iwarp() const { return attribute("DAT_IB_DEVICE_NAME").starts_with("siw"); }
  bool is_soft_roce() const { return attribute("DAT_IB_DEVICE_NAME").starts_with("rxe"); }

 private:
  Evd async_evd_;
  DAT_IA_ATTR limits_{};
  DAT_PROVIDER_ATTR provider_{};
};

class Zone : public Handle {
 public:
  explicit Zone(DAT_IA_HANDLE in_adapter);

  DAT_IA_HANDLE adapter() const { return adapter_; }

 private:
  DAT_IA_HANDLE adapter_;
};

// What every consumer starts with: an adapter and one protection zone.
struct Host {
  explicit Host(const std::string& name) : ia(name), zone(ia) {}

  Adapter ia;
  Zone zone;
};

}  // namespace support
