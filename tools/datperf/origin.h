// What was measured, so that a result of TCP, or of another library, cannot pass unnoticed.
#pragma once

#include <dat2/udat.h>

#include <string>

namespace datperf {

struct Origin {
  std::string library;  // "udapl", or "other"
  std::string release;
  std::string library_file;  // the provider's
  std::string adapter;
  std::string path;  // "shared memory", "TCP", or the device and its connection manager
};

// `ep` is connected, and its adapter has made no other connection.
Origin origin_of(const std::string& adapter, DAT_IA_HANDLE ia, DAT_EP_HANDLE ep);

}  // namespace datperf
