#pragma once

#include <dat2/dat_registry.h>

#include <memory>

namespace dat {

// One reference to a provider's shared library.
class ProviderLibrary {
 public:
  struct Reason {
    char text[512];
    bool out_of_memory = false;
  };

  // A bare file name is looked for beside libdat2, then wherever the dynamic linker looks. On failure the
  // result is empty and the reason is filled in.
  static ProviderLibrary load(const char* name, Reason& reason);

  explicit operator bool() const { return handle_ != nullptr; }
  void init(const DAT_PROVIDER_INFO& info, const char* parameters) const { init_(&info, parameters); }
  void fini(const DAT_PROVIDER_INFO& info) const { fini_(&info); }

 private:
  struct Closer {
    void operator()(void* handle) const;
  };

  std::unique_ptr<void, Closer> handle_;
  DAT_PROVIDER_INIT_FUNC init_ = nullptr;
  DAT_PROVIDER_FINI_FUNC fini_ = nullptr;
};

}  // namespace dat
