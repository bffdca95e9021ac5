#include "dapl/adapter/adapter.h"

#include <algorithm>
#include <thread>

#include "dapl/base/log.h"
#include "dapl/base/settings.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/evd.h"
#include "dapl/object/arguments.h"
#include "dapl/status/last_summary.h"
#include "dapl/status/status_socket.h"

// The registry exports this to providers, in no header. It maps an adapter to its index, and back.
extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE known, DAT_IA_HANDLE* other);

namespace dapl {
namespace {

constexpr DAT_COUNT kShortestAsyncEvd = 8;

// The registry gives an adapter its handle only after the open has returned, so an event gets it when read.
class AdapterNotice final : public Notice {
 public:
  explicit AdapterNotice(const Adapter& adapter) : adapter_(adapter) {}
  void read(DAT_EVENT& out) noexcept override {
    out = event;
    out.event_data.asynch_error_event_data.dat_handle = adapter_.consumer_handle();
  }

 private:
  const Adapter& adapter_;
};

// Users before what they use.
constexpr std::array kTeardownOrder{
    DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP, DAT_HANDLE_TYPE_CR,
    DAT_HANDLE_TYPE_EP,  DAT_HANDLE_TYPE_SRQ, DAT_HANDLE_TYPE_RMR, DAT_HANDLE_TYPE_LMR,
    DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_CNO, DAT_HANDLE_TYPE_PZ,
};

std::vector<std::string> words_of(const std::string& text) {
  constexpr const char* kBlanks = " \t";
  std::vector<std::string> words;
  for (size_t begin = text.find_first_not_of(kBlanks); begin != std::string::npos;) {
    const size_t end = text.find_first_of(kBlanks, begin);
    words.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(kBlanks, end);
  }
  return words;
}

}  // namespace

Object::Object(Adapter& adapter, DAT_HANDLE_TYPE type, void* self)
    : adapter_(adapter), handle_(adapter.entry_.table, adapter.control(), type, self) {
  adapter.objects_[type].push_back(*this);
}

Adapter::Adapter(const Registration& entry)
    : entry_(entry), drain_time_(std::chrono::milliseconds(setting("DAPL_DRAIN_TIME_MS"))) {}

void Adapter::open_backend(const std::string& parameters) {
  const BackendContext context{words_of(parameters), loop_, *this, counters_};
  if (context.parameters.empty()) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "the parameters \"%s\" name no device; put a device or interface in that field of dat.conf",
                parameters.c_str());
  }
  backend_ = dapl::open_backend(context);
}

std::unique_ptr<Adapter> Adapter::open(const Registration& entry, const std::string& parameters,
                                       DAT_COUNT async_evd_length) {
  std::unique_ptr<Adapter> adapter(new Adapter(entry));
  const Guard guard(adapter->control());
  adapter->open_backend(parameters);
  adapter->loop_.start();
  adapter->device().start();
  adapter->manager().start();
  adapter->attributes_ =
      std::make_unique<Attributes>(entry.info, adapter->device().info(), adapter->manager().info());
  adapter->async_evd_ = new Evd(*adapter, std::max(async_evd_length, kShortestAsyncEvd), DAT_EVD_ASYNC_FLAG);
  adapter->handle_ = std::make_unique<Handle>(entry.table, adapter->control(), kType, adapter.get());
  if (setting("DAPL_STATUS") != 0) adapter->status_socket_ = StatusSocket::open(*adapter);
  adapter->summary_at_close_ = setting("DAPL_STATUS_AT_CLOSE") != 0;
  if (adapter->summary_at_close_) summarise_at_exit(*adapter);
  log(Log::Adapter, "opened %s: %s, address %s", adapter->name(),
      adapter->device().info().device_name.c_str(),
      adapter->manager().describe(adapter->manager().info().address).data());
  return adapter;
}

std::unique_ptr<Adapter> Adapter::open_for_query(const Registration& entry, const std::string& parameters) {
  std::unique_ptr<Adapter> adapter(new Adapter(entry));
  const Guard guard(adapter->control());
  adapter->open_backend(parameters);
  adapter->attributes_ =
      std::make_unique<Attributes>(entry.info, adapter->device().info(), adapter->manager().info());
  adapter->handle_ =
      std::make_unique<Handle>(entry.table, adapter->control(), kQueryHandleType, adapter.get());
  return adapter;
}

bool Adapter::in_use() {
  const auto is_the_consumers = [](Object& endpoint) {
    return static_cast<Endpoint&>(endpoint).connection().state() != ConnectionState::TentativePending;
  };
  const auto any_of_type = [this](DAT_HANDLE_TYPE type) { return !objects_[type].empty(); };
  // Memory and shared queues keep their zone, and service points their EVD.
  return any_of_type(DAT_HANDLE_TYPE_PZ) || &objects_[Evd::kType].back() != async_evd_ ||
         std::any_of(objects_[Endpoint::kType].begin(), objects_[Endpoint::kType].end(), is_the_consumers);
}

void Adapter::begin_close(DAT_CLOSE_FLAGS flags) {
  require_argument(flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG, 2);
  require(flags == DAT_CLOSE_ABRUPT_FLAG || !in_use(),
          failure(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));
  if (summary_at_close_) summarise_now(*this);
  closing_ = true;
  handle_->retire();
  for (auto& objects : objects_) {
    for (Object& object : objects) object.retire();
  }
}

Adapter::~Adapter() {
  const Guard guard(control());
  closing_ = true;
  status_socket_.reset();
  while (busy_ != 0) {
    const Unlocked unlocked(control());
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  for (const DAT_HANDLE_TYPE type : kTeardownOrder) {
    // Newest first, because a region may be made from an older one.
    while (!objects_[type].empty()) delete &objects_[type].back();
  }
  backend_.manager.reset();
  backend_.device.reset();
  handle_.reset();
}

void Adapter::query(DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask, DAT_IA_ATTR* adapter_attributes,
                    DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider_attributes) {
  require_argument((adapter_mask & ~DAT_IA_FIELD_ALL) == 0, 3);
  require_argument(adapter_mask == 0 || adapter_attributes != nullptr, 4);
  require_argument((provider_mask & ~DAT_PROVIDER_FIELD_ALL) == 0, 5);
  require_argument(provider_mask == 0 || provider_attributes != nullptr, 6);
  store_if_wanted(async_evd, async_evd_ != nullptr ? async_evd_->handle() : DAT_HANDLE_NULL);
  if (adapter_mask != 0) *adapter_attributes = attributes_->adapter();
  if (provider_mask != 0) attributes_->describe_provider(*provider_attributes);
}

DAT_IA_HANDLE Adapter::consumer_handle() const {
  DAT_IA_HANDLE index = DAT_HANDLE_NULL;
  return dats_get_ia_handle(handle(), &index) == DAT_SUCCESS ? index : handle();
}

void Adapter::break_users_of(const Evd& evd) noexcept {
  for (Object& object : objects_[Endpoint::kType]) {
    auto& endpoint = static_cast<Endpoint&>(object);
    const Configuration& configuration = endpoint.configuration();
    if (configuration.request_evd.get() == &evd || configuration.receive_evd.get() == &evd)
      endpoint.connection().fail();
  }
}

void Adapter::post_async(DAT_EVENT_NUMBER number, DAT_HANDLE about, DAT_COUNT reason) noexcept {
  if (closing_ || async_evd_ == nullptr) return;
  // The news of its own overflow goes in all the same.
  if (about != async_evd_->handle() && !async_evd_->has_room()) return count(DCNT_IA_ASYNC_ERROR);
  std::unique_ptr<Notice> notice(about == DAT_HANDLE_NULL ? new (std::nothrow) AdapterNotice(*this)
                                                          : new (std::nothrow) Notice);
  if (!notice) return log(Log::Error, "%s: out of memory, so asynchronous event %#x is lost", name(), number);
  post_async(std::move(notice), number, about, reason);
}

void Adapter::post_async(std::unique_ptr<Notice> notice, DAT_EVENT_NUMBER number, DAT_HANDLE about,
                         DAT_COUNT reason) noexcept {
  if (closing_) return;
  count(DCNT_IA_ASYNC_ERROR);
  notice->event.event_number = number;
  notice->event.event_data.asynch_error_event_data = {about, reason};
  async_evd_->post(std::move(notice));
}

void Adapter::port_disturbed(const char* cause) noexcept {
  log(Log::Warning, "%s: %s", name(), cause);
  post_async(DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_HANDLE_NULL, DAT_IA_OTHER_ERROR);
}

void Adapter::device_failed(const char* cause) noexcept {
  if (std::exchange(failed_, true)) return;
  log(Log::Error, "%s: %s; every connection is broken, close the adapter", name(), cause);
  post_async(DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_HANDLE_NULL, DAT_IA_CATASTROPHIC_ERROR);
  for (Object& endpoint : objects_[Endpoint::kType]) static_cast<Endpoint&>(endpoint).connection().fail();
}

}  // namespace dapl
