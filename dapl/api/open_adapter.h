#pragma once

#include <memory>
#include <string>

#include "dapl/adapter/adapter.h"

namespace dapl {

class StatusSocket;

// An adapter from its open to its close. It owns all that the consumer creates on it, and frees that in the
// right order. Guarded by the control lock.
class OpenAdapter final : public Adapter, private DeviceEvents {
 public:
  // These two, and the destructor, take the control lock themselves.
  static std::unique_ptr<OpenAdapter> open(const Registration& entry, const std::string& parameters,
                                           DAT_COUNT async_evd_length);
  static std::unique_ptr<OpenAdapter> open_for_query(const Registration& entry,
                                                     const std::string& parameters);
  ~OpenAdapter();

  // Makes every handle invalid; deleting the adapter then frees everything.
  void begin_close(DAT_CLOSE_FLAGS flags);

 private:
  explicit OpenAdapter(const Registration& entry);
  void open_backend(const std::string& parameters);
  void make_handle(DAT_HANDLE_TYPE type);
  bool in_use();

  void port_disturbed(const char* cause) noexcept override;
  void device_failed(const char* cause) noexcept override;

  std::unique_ptr<StatusSocket> status_socket_;
  bool totals_at_close_ = false;
};

void ia_query(Adapter& adapter, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask,
              DAT_IA_ATTR* adapter_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
              DAT_PROVIDER_ATTR* provider_attributes);

}  // namespace dapl
