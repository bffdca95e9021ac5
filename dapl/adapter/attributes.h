#pragma once

#include <dat2/udat.h>

#include <vector>

#include "dapl/seam/connection_manager.h"
#include "dapl/seam/device.h"

namespace dapl {

// What dat_ia_query reports, and the memory that its pointers lead to. Guarded by the control lock, but
// adapter() never changes.
class Attributes {
 public:
  Attributes(const DAT_PROVIDER_INFO& entry, const Device& device, const ManagerInfo& manager);
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  // The limits that calls are held to. A query reports less where some kind of queue cannot reach them.
  const DAT_IA_ATTR& adapter() const { return adapter_; }
  void describe_adapter(DAT_IA_ATTR& reported) const;
  void describe_provider(DAT_PROVIDER_ATTR& provider);

 private:
  const DAT_PROVIDER_INFO& entry_;
  const Device& device_;
  const ManagerInfo& manager_;
  Address address_;  // a copy, because consumers write into it
  DAT_IA_ATTR adapter_;
  NamedAttributes named_text_;
  std::vector<DAT_NAMED_ATTR> named_;
};

}  // namespace dapl
