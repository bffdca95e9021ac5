#include "dapl/memory/zone.h"

#include "dapl/adapter/adapter.h"
#include "dapl/object/arguments.h"

namespace dapl {

Zone::Zone(Adapter& adapter) : Object(adapter, kType, this), domain_(adapter.device().create_domain()) {}

void Zone::create(Adapter& adapter, DAT_PZ_HANDLE* handle) {
  require_argument(handle != nullptr, 2);
  *handle = (new Zone(adapter))->handle();
  adapter.count(DCNT_IA_PZ_CREATE);
}

void Zone::query(DAT_PZ_PARAM_MASK /*mask*/, DAT_PZ_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  parameters->ia_handle = adapter().consumer_handle();
}

void Zone::free() {
  require_unused(DAT_INVALID_STATE_PZ_IN_USE);
  domain_->destroy();
  adapter().count(DCNT_IA_PZ_FREE);
  delete this;
}

}  // namespace dapl
