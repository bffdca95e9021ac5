// An open adapter with one protection zone and one registered buffer.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

namespace datperf {

// Owns every DAT object made through it: the destructor closes the adapter abruptly, which frees them.
class Adapter {
 public:
  // Of buffers. Both ends work out the same layout from it, so it is not the page size of either host.
  static constexpr size_t kAlignment = 4096;

  Adapter(std::string name, size_t buffer_size, bool atomics = false);

  DAT_EVD_HANDLE create_evd(uint64_t length, DAT_EVD_FLAGS flags) const;
  // Listens on a qualifier of the provider's choice, and returns it.
  DAT_CONN_QUAL listen(DAT_EVD_HANDLE requests) const;
  DAT_EP_HANDLE create_endpoint(DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connections,
                                uint64_t receive_depth, uint64_t request_depth) const;

  DAT_IA_HANDLE handle() const { return ia_.get(); }
  DAT_IA_ADDRESS_PTR address() const { return attributes_.ia_address_ptr; }
  uint8_t* buffer() const { return buffer_.get(); }
  DAT_RMR_CONTEXT remote_key() const { return remote_key_; }
  DAT_LMR_TRIPLET segment(size_t offset, size_t size) const {
    return {reinterpret_cast<uintptr_t>(buffer() + offset), static_cast<DAT_SEG_LENGTH>(size), local_key_};
  }

 private:
  struct FreeMemory {
    void operator()(void* memory) const { std::free(memory); }
  };
  struct CloseAdapter {
    void operator()(DAT_IA_HANDLE ia) const { dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }
  };

  void register_buffer(size_t size, bool atomics);

  std::unique_ptr<uint8_t, FreeMemory> buffer_;  // First, so that it outlives its registration.
  std::unique_ptr<void, CloseAdapter> ia_;
  DAT_IA_ATTR attributes_{};
  DAT_PZ_HANDLE zone_ = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT local_key_ = 0;
  DAT_RMR_CONTEXT remote_key_ = 0;
};

}  // namespace datperf
