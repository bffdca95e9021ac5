// Protection domains, regions and windows: owners of entries in the key table.
#pragma once

#include "dapl/seam/device.h"
#include "soft/memory/key_table.h"

namespace dapl::soft {

class Domain final : public ProtectionDomain {
 public:
  explicit Domain(uint32_t zone) : zone_(zone) {}
  static uint32_t zone_of(const ProtectionDomain& domain) { return static_cast<const Domain&>(domain).zone_; }

 private:
  uint32_t zone_;
};

class Region final : public MemoryRegion {
 public:
  Region(KeyTable& keys, uint32_t zone, void* address, size_t length, Privileges privileges);
  ~Region() override;

  uint32_t local_key() const override { return key_; }
  uint32_t remote_key() const override { return key_; }

 private:
  KeyTable& keys_;
  uint32_t key_;
};

class Window final : public MemoryWindow {
 public:
  Window(KeyTable& keys, uint32_t zone, WindowScope scope) : keys_(keys), zone_(zone), scope_(scope) {}
  ~Window() override { keys_.revoke(key_); }

  // The key that KeyTable::activate puts into effect; 0 if there is none to be had.
  uint32_t prepare(const Binding& binding, uint32_t queue_pair) noexcept;

 private:
  KeyTable& keys_;
  uint32_t zone_;
  WindowScope scope_;
  uint32_t key_ = 0;  // the newest
};

}  // namespace dapl::soft
