#include "dapl/adapter/adapter.h"

#include "dapl/base/settings.h"
#include "dapl/net/network_fault.h"

// The registry exports this to providers, in no header. It maps an adapter to its index, and back.
extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE known, DAT_IA_HANDLE* other);

namespace dapl {

Object::Object(Adapter& adapter, DAT_HANDLE_TYPE type, void* self, const Lane* lane)
    : adapter_(adapter), handle_(adapter.entry_.table, adapter.control(), type, self, lane) {
  adapter.objects_[type].push_back(*this);
}

Adapter::Adapter(const Registration& entry)
    : entry_(entry), drain_time_(std::chrono::milliseconds(setting("DAPL_DRAIN_TIME_MS"))) {}

DAT_IA_HANDLE Adapter::consumer_handle() const {
  DAT_IA_HANDLE index = DAT_HANDLE_NULL;
  return dats_get_ia_handle(handle(), &index) == DAT_SUCCESS ? index : handle();
}

ErrorText Adapter::link_fault() const noexcept {
  return manager().info().ip_addressed ? dapl::link_fault(manager().info().address) : ErrorText{};
}

void Adapter::report_device_failure(const Object* evd) noexcept {
  for (Object& endpoint : objects_[DAT_HANDLE_TYPE_EP]) endpoint.device_failed(evd);
}

}  // namespace dapl
