#pragma once

#include <memory>

#include "dapl/base/key_index.h"
#include "dapl/memory/zone.h"

namespace dapl {

inline constexpr Privileges kAllPrivileges =
    Privileges{DAT_MEM_PRIV_ALL_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

// Whether a range lies inside another, without overflow.
constexpr bool within(uint64_t address, uint64_t length, uint64_t outer_address, uint64_t outer_length) {
  return address - outer_address <= outer_length && length <= outer_length - (address - outer_address);
}

// A local memory region (LMR). Each is a registration of its own, however its memory was described.
class Lmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_LMR;

  static void create(Adapter& adapter, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description, DAT_VLEN length,
                     DAT_PZ_HANDLE zone, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE address_type,
                     DAT_LMR_HANDLE* handle, DAT_LMR_CONTEXT* local_key, DAT_RMR_CONTEXT* remote_key,
                     DAT_VLEN* registered_size, DAT_VADDR* registered_address);
  // Both dat_lmr_sync calls. Every device here is cache coherent, so they only check their arguments.
  static void sync(Adapter& adapter, const DAT_LMR_TRIPLET* segments, DAT_VLEN count);
  ~Lmr() override;

  void query(DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* parameters);
  void free();

  Zone& zone() const { return *zone_; }
  MemoryRegion& region() const { return *region_; }
  Privileges privileges() const { return parameters_.mem_priv; }
  DAT_LMR_CONTEXT local_key() const { return parameters_.lmr_context; }
  bool contains(DAT_VADDR address, DAT_VLEN length) const;
  // Another thread is freeing it and has let go of the control lock.
  bool dying() const { return dying_; }

 private:
  Lmr(Zone& zone, std::unique_ptr<MemoryRegion> region, const DAT_LMR_PARAM& parameters);

  Use<Zone> zone_;
  std::unique_ptr<MemoryRegion> region_;
  DAT_LMR_PARAM parameters_;
  KeyIndex<Lmr>::Entry by_local_key_;
  KeyIndex<Lmr>::Entry by_remote_key_;
  bool dying_ = false;
};

}  // namespace dapl
