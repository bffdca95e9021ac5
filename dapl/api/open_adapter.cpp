#include "dapl/api/open_adapter.h"

#include <algorithm>

#include "dapl/base/log.h"
#include "dapl/base/settings.h"
#include "dapl/endpoint/endpoint.h"
#include "dapl/event/async_evd.h"
#include "dapl/status/snapshot_taker.h"
#include "dapl/status/status_socket.h"

namespace dapl {
namespace {

constexpr DAT_COUNT kShortestAsyncEvd = 8;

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

OpenAdapter::OpenAdapter(const Registration& entry) : Adapter(entry) {}

void OpenAdapter::open_backend(const std::string& parameters) {
  const BackendContext context{words_of(parameters), loop_, *this, counters_};
  if (context.parameters.empty()) {
    throw Error(failure(DAT_INVALID_PARAMETER),
                "the parameters \"%s\" name no device; put a device or interface in that field of dat.conf",
                parameters.c_str());
  }
  backend_ = dapl::open_backend(context);
}

void OpenAdapter::make_handle(DAT_HANDLE_TYPE type) {
  attributes_ = std::make_unique<Attributes>(entry_.info, device(), manager().info());
  handle_ = std::make_unique<Handle>(entry_.table, control(), type, static_cast<Adapter*>(this));
}

std::unique_ptr<OpenAdapter> OpenAdapter::open(const Registration& entry, const std::string& parameters,
                                               DAT_COUNT async_evd_length) {
  std::unique_ptr<OpenAdapter> adapter(new OpenAdapter(entry));
  const Guard guard(adapter->control());
  adapter->open_backend(parameters);
  adapter->loop_.start();
  adapter->device().start();
  adapter->manager().start();
  adapter->make_handle(kType);
  adapter->async_evd_ = new Evd(*adapter, std::max(async_evd_length, kShortestAsyncEvd), DAT_EVD_ASYNC_FLAG);
  if (setting("DAPL_STATUS") != 0) adapter->status_socket_ = StatusSocket::open(*adapter);
  adapter->totals_at_close_ = setting("DAPL_STATUS_AT_CLOSE") != 0;
  log(Log::Adapter, "opened %s: %s, address %s", adapter->name(),
      adapter->device().info().device_name.c_str(),
      adapter->manager().describe(adapter->manager().info().address).data());
  return adapter;
}

std::unique_ptr<OpenAdapter> OpenAdapter::open_for_query(const Registration& entry,
                                                         const std::string& parameters) {
  std::unique_ptr<OpenAdapter> adapter(new OpenAdapter(entry));
  const Guard guard(adapter->control());
  adapter->open_backend(parameters);
  adapter->make_handle(kQueryHandleType);
  return adapter;
}

bool OpenAdapter::in_use() {
  const auto is_the_consumers = [](Object& endpoint) {
    return static_cast<Endpoint&>(endpoint).connection().state() != ConnectionState::TentativePending;
  };
  // Memory and shared queues keep their zone, and service points their EVD.
  return !objects_[Zone::kType].empty() || &objects_[Evd::kType].back() != async_evd_ ||
         std::any_of(objects_[Endpoint::kType].begin(), objects_[Endpoint::kType].end(), is_the_consumers);
}

void OpenAdapter::begin_close(DAT_CLOSE_FLAGS flags) {
  require_argument(flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG, 2);
  close_requested_ = true;
  require(flags == DAT_CLOSE_ABRUPT_FLAG || !in_use(),
          failure(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));
  if (totals_at_close_) log_totals(*this);
  closing_ = true;
  handle_->retire();
  for (auto& objects : objects_) {
    for (Object& object : objects) object.retire();
  }
}

OpenAdapter::~OpenAdapter() {
  const Guard guard(control());
  closing_ = true;
  status_socket_.reset();
  while (const int busy = busy_) {
    const Unlocked unlocked(control());
    busy_.wait(busy);
  }
  for (const DAT_HANDLE_TYPE type : kTeardownOrder) {
    // Newest first, because a region may be made from an older one.
    while (!objects_[type].empty()) delete &objects_[type].back();
  }
  backend_.manager.reset();
  backend_.device.reset();
  handle_.reset();
}

void OpenAdapter::port_disturbed(const char* cause) noexcept {
  log(Log::Warning, "%s: %s", name(), cause);
  post_async(*this, DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_HANDLE_NULL, DAT_IA_OTHER_ERROR);
}

void OpenAdapter::device_failed(const char* cause) noexcept {
  if (std::exchange(failed_, true)) return;
  log(Log::Error, "%s: %s; every connection is broken, close the adapter", name(), cause);
  post_async(*this, DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_HANDLE_NULL, DAT_IA_CATASTROPHIC_ERROR);
  report_device_failure(nullptr);
}

void ia_query(Adapter& adapter, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask,
              DAT_IA_ATTR* adapter_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
              DAT_PROVIDER_ATTR* provider_attributes) {
  require_argument((adapter_mask & ~DAT_IA_FIELD_ALL) == 0, 3);
  require_argument(adapter_mask == 0 || adapter_attributes != nullptr, 4);
  require_argument((provider_mask & ~DAT_PROVIDER_FIELD_ALL) == 0, 5);
  require_argument(provider_mask == 0 || provider_attributes != nullptr, 6);
  store_if_wanted(async_evd,
                  adapter.async_evd() != nullptr ? adapter.async_evd()->handle() : DAT_HANDLE_NULL);
  if (adapter_mask != 0) adapter.attributes().describe_adapter(*adapter_attributes);
  if (provider_mask != 0) adapter.attributes().describe_provider(*provider_attributes);
}

}  // namespace dapl
