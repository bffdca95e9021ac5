#pragma once

#include <memory>
#include <optional>

#include "dapl/memory/lmr.h"

namespace dapl {

// A remote memory region (RMR): a window onto part of an LMR. One of endpoint scope is on the list of the
// endpoint that bound it.
class Rmr final : public Object, public ListHook<Rmr> {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_RMR;

  static void create(Zone& zone, DAT_RMR_HANDLE* handle);
  static void create_for_endpoint(Zone& zone, DAT_RMR_HANDLE* handle);
  ~Rmr() override;

  void query(DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* parameters);
  void bind(DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
            DAT_VA_TYPE address_type, DAT_EP_HANDLE endpoint, DAT_RMR_COOKIE cookie,
            DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key);
  void free();

  // After a failed bind, or when its endpoint goes, the device's window is in doubt: the next bind makes a
  // new one.
  void discard_window() noexcept;

  // These three are called under a lane. The RMR may have been freed, or bound anew.
  static void note_invalidated(Adapter& adapter, DAT_RMR_CONTEXT key) noexcept;
  static void note_failed_bind(Adapter& adapter, DAT_RMR_HANDLE handle, uint32_t bind_number) noexcept;
  // The local segment for memory that is named by a remote key of this adapter, an RMR's or an LMR's.
  static std::optional<DAT_LMR_TRIPLET> local_segment(Adapter& adapter,
                                                      const DAT_RMR_TRIPLET& memory) noexcept;

 private:
  Rmr(Zone& zone, WindowScope scope);
  static void create_with_scope(Zone& zone, WindowScope scope, DAT_RMR_HANDLE* handle);
  void forget_binding() noexcept;
  Lmr& bindable_region(DAT_LMR_HANDLE handle, const DAT_LMR_TRIPLET& range, Privileges privileges) const;

  Use<Zone> zone_;
  const WindowScope scope_;
  std::unique_ptr<MemoryWindow> window_;
  // The binding. It changes only while the RMR is not in the directory, where lanes find it.
  Use<Lmr> lmr_;  // null while unbound
  DAT_LMR_TRIPLET range_{};
  DAT_MEM_PRIV_FLAGS privileges_ = DAT_MEM_PRIV_NONE_FLAG;
  KeyIndex<Rmr>::Entry by_key_;
  // The failure of a bind that has been superseded, through another endpoint, concerns nobody.
  uint32_t latest_bind_ = 0;
  std::atomic<uint32_t> failed_bind_ =
      0;  // the latest that lanes have reported since `bind_failed_` last ran
  Deferred invalidated_;
  Deferred bind_failed_;
};

}  // namespace dapl
