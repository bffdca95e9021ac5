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
  ~Rmr() override { forget_binding(); }

  void query(DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* parameters);
  void bind(DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
            DAT_VA_TYPE address_type, DAT_EP_HANDLE endpoint, DAT_RMR_COOKIE cookie,
            DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key);
  void free();

  // The peer has invalidated the key.
  void forget_binding() noexcept;
  // After a failed bind, or when its endpoint goes, the device's window is in doubt: the next bind makes a
  // new one.
  void discard_window() noexcept;
  void discard_window_soon() noexcept { discard_.schedule(); }

  // The local segment for memory that is named by a remote key of this adapter, an RMR's or an LMR's.
  static std::optional<DAT_LMR_TRIPLET> local_segment(Adapter& adapter,
                                                      const DAT_RMR_TRIPLET& memory) noexcept;

 private:
  Rmr(Zone& zone, WindowScope scope);
  static void create_with_scope(Zone& zone, WindowScope scope, DAT_RMR_HANDLE* handle);
  Lmr& bindable_region(DAT_LMR_HANDLE handle, const DAT_LMR_TRIPLET& range, Privileges privileges) const;

  Use<Zone> zone_;
  const WindowScope scope_;
  Use<Lmr> lmr_;  // null while unbound
  std::unique_ptr<MemoryWindow> window_;
  DAT_LMR_TRIPLET range_{};
  DAT_MEM_PRIV_FLAGS privileges_ = DAT_MEM_PRIV_NONE_FLAG;
  DAT_RMR_CONTEXT key_ = 0;
  Deferred discard_;
};

}  // namespace dapl
