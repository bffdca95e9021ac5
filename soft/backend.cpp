// The entry point of the software provider.
#include "dapl/seam/backend.h"

#include "soft/cm/manager.h"
#include "soft/device/device.h"

dapl::Backend dapl::open_backend(const BackendContext& context) {
  auto device = std::make_unique<soft::SoftDevice>(context);
  auto manager = std::make_unique<soft::SoftManager>(device->adapter());
  return {std::move(device), std::move(manager)};
}
