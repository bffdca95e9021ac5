#pragma once

#include <memory>

#include "dapl/object/object.h"
#include "dapl/seam/device.h"

namespace dapl {

// A protection zone (PZ).
class Zone final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_PZ;

  static void create(Adapter& adapter, DAT_PZ_HANDLE* handle);
  void query(DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* parameters);
  void free();

  ProtectionDomain& domain() const { return *domain_; }

 private:
  explicit Zone(Adapter& adapter);

  std::unique_ptr<ProtectionDomain> domain_;
};

}  // namespace dapl
