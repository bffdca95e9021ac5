#include "dapl/memory/lmr.h"

#include "dapl/adapter/adapter.h"
#include "dapl/object/arguments.h"

namespace dapl {

Lmr::Lmr(Zone& zone, std::unique_ptr<MemoryRegion> region, const DAT_LMR_PARAM& parameters)
    : Object(zone.adapter(), kType, this), zone_(&zone), region_(std::move(region)), parameters_(parameters) {
  parameters_.lmr_context = region_->local_key();
  parameters_.rmr_context = region_->remote_key();
  Adapter::Directory& directory = adapter().directory();
  directory.lmr_by_local_key.insert(by_local_key_, parameters_.lmr_context, *this);
  const std::lock_guard hold(directory.mutex);
  directory.lmr_by_remote_key.insert(by_remote_key_, parameters_.rmr_context, *this);
}

Lmr::~Lmr() {
  Adapter::Directory& directory = adapter().directory();
  directory.lmr_by_local_key.erase(by_local_key_);
  const std::lock_guard hold(directory.mutex);
  directory.lmr_by_remote_key.erase(by_remote_key_);
}

void Lmr::create(Adapter& adapter, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description, DAT_VLEN length,
                 DAT_PZ_HANDLE zone_handle, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE address_type,
                 DAT_LMR_HANDLE* handle, DAT_LMR_CONTEXT* local_key, DAT_RMR_CONTEXT* remote_key,
                 DAT_VLEN* registered_size, DAT_VADDR* registered_address) {
  const Use<Zone> zone(&adapter.get<Zone>(zone_handle));
  void* address = description.for_va;
  if (type == DAT_MEM_TYPE_LMR) {
    const DAT_LMR_PARAM& original = adapter.get<Lmr>(description.for_lmr_handle).parameters_;
    address = reinterpret_cast<void*>(original.registered_address);
    length = original.registered_size;
  } else if (type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
    address = description.for_shared_memory.virtual_address;
    require_argument(description.for_shared_memory.shared_memory_id != nullptr, 3);
  } else {
    require_argument(type == DAT_MEM_TYPE_VIRTUAL, 2);
  }
  const auto start = reinterpret_cast<uintptr_t>(address);
  require_argument(address != nullptr, 3);
  require_argument(length <= UINTPTR_MAX - start, 4);
  require(address_type != DAT_VA_TYPE_ZB, kNotSupported);
  require_argument(handle != nullptr, 8);

  const Adapter::Busy busy(adapter);
  std::unique_ptr<Lmr> lmr(new Lmr(
      *zone, adapter.device().register_memory(zone->domain(), address, length, privileges & kAllPrivileges),
      {.mem_type = type,
       .region_desc = description,
       .length = length,
       .pz_handle = zone_handle,
       .mem_priv = privileges,
       .va_type = DAT_VA_TYPE_VA,
       .registered_size = length,
       .registered_address = start}));
  // The adapter may have begun to close while the device worked.
  require(adapter.find<Zone>(zone_handle) != nullptr, kInvalidHandle<Adapter>);

  store_if_wanted(local_key, lmr->parameters_.lmr_context);
  store_if_wanted(remote_key, lmr->parameters_.rmr_context);
  store_if_wanted(registered_size, length);
  store_if_wanted(registered_address, DAT_VADDR{start});
  *handle = lmr.release()->handle();
  adapter.count(DCNT_IA_LMR_CREATE);
}

void Lmr::sync(Adapter& adapter, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  require_argument(count == 0 || segments != nullptr, 2);
  const auto& directory = adapter.directory().lmr_by_local_key;
  for (const DAT_LMR_TRIPLET& segment : Segments(segments, count)) {
    const Lmr* const lmr = directory.find(segment.lmr_context);
    require_argument(lmr != nullptr && lmr->contains(segment.virtual_address, segment.segment_length), 2);
  }
}

bool Lmr::contains(DAT_VADDR address, DAT_VLEN length) const {
  return within(address, length, parameters_.registered_address, parameters_.registered_size);
}

void Lmr::query(DAT_LMR_PARAM_MASK /*mask*/, DAT_LMR_PARAM* parameters) {
  require_argument(parameters != nullptr, 3);
  *parameters = parameters_;
  parameters->ia_handle = adapter().consumer_handle();
}

void Lmr::free() {
  require(!dying_, kInvalidHandle<Lmr>);
  require_unused(DAT_INVALID_STATE_LMR_IN_USE);
  const Adapter::Busy busy(adapter());
  dying_ = true;
  try {
    region_->destroy();
  } catch (...) {
    dying_ = false;
    throw;
  }
  adapter().count(DCNT_IA_LMR_FREE);
  delete this;
}

}  // namespace dapl
