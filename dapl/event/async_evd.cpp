#include "dapl/event/async_evd.h"

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/event/evd.h"

namespace dapl {
namespace {

// The registry gives an adapter its handle only after the open has returned, so an event gets it when read.
class AdapterEvent final : public NonDtoEvent {
 public:
  explicit AdapterEvent(const Adapter& adapter) : adapter_(adapter) {}
  void read(DAT_EVENT& out) noexcept override {
    out = event;
    out.event_data.asynch_error_event_data.dat_handle = adapter_.consumer_handle();
  }

 private:
  const Adapter& adapter_;
};

}  // namespace

void post_async(Adapter& adapter, DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept {
  Evd* const evd = adapter.async_evd();
  if (adapter.closing() || evd == nullptr) return;
  // The news of its own overflow goes in all the same.
  if (about != evd->handle() && !evd->has_room()) return adapter.count(DCNT_IA_ASYNC_ERROR);
  std::unique_ptr<NonDtoEvent> entry(about == DAT_HANDLE_NULL ? new (std::nothrow) AdapterEvent(adapter)
                                                              : new (std::nothrow) NonDtoEvent);
  if (!entry)
    return log(Log::Error, "%s: out of memory, so asynchronous event %#x is lost", adapter.name(), number);
  post_async(adapter, std::move(entry), number, about, reason);
}

void post_async(Adapter& adapter, std::unique_ptr<NonDtoEvent> entry, DAT_EVENT_NUMBER number,
                DAT_HANDLE about, DAT_COUNT reason) noexcept {
  if (adapter.closing()) return;
  adapter.count(DCNT_IA_ASYNC_ERROR);
  entry->event.event_number = number;
  entry->event.event_data.asynch_error_event_data = {about, reason};
  adapter.async_evd()->post(std::move(entry));
}

}  // namespace dapl
