// The library's face to the registry: its entries, and opening and closing adapters on them.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <list>
#include <string>

#include "dapl/api/call.h"
#include "dapl/api/entry_points.h"
#include "dapl/api/open_adapter.h"
#include "dapl/base/log.h"
#include "dapl/base/process_state.h"
#include "dapl/base/settings.h"
#include "dapl/event/evd.h"
#include "dapl/loop/schedule.h"

namespace dapl {
namespace {

// Entries stay after dat_provider_fini, since stale handles still lead to their tables.
struct Entries {
  struct Item {
    Registration registration;
    std::string parameters;
    bool registered = false;
  };
  std::list<Item> items;

  Item* find(const DAT_PROVIDER_INFO& info) {
    const auto found = std::ranges::find_if(items, [&](const Item& item) {
      const DAT_PROVIDER_INFO& own = item.registration.info;
      return std::strcmp(own.ia_name, info.ia_name) == 0 &&
             own.dapl_version_major == info.dapl_version_major &&
             own.dapl_version_minor == info.dapl_version_minor && own.is_thread_safe == info.is_thread_safe;
    });
    return found != items.end() ? &*found : nullptr;
  }

  void forget_parent() {}
};

const DAT_PROVIDER& enter(const DAT_PROVIDER_INFO& info, std::string parameters) {
  const ProcessState<Entries> entries;
  Entries::Item* item = entries->find(info);
  if (item == nullptr) {
    item = &entries->items.emplace_back(Entries::Item{{dispatch_table(), info}});
    item->registration.table.device_name = item->registration.info.ia_name;
    item->registration.table.extension = dat::own_provider_mark();
  }
  item->parameters = std::move(parameters);
  item->registered = true;
  return item->registration.table;
}

const DAT_PROVIDER* leave(const DAT_PROVIDER_INFO& info) {
  const ProcessState<Entries> entries;
  Entries::Item* const item = entries->find(info);
  if (item == nullptr) return nullptr;
  item->registered = false;
  return &item->registration.table;
}

std::pair<const Registration&, std::string> entry_named(const char* name) {
  const ProcessState<Entries> entries;
  for (const Entries::Item& item : entries->items) {
    if (item.registered && std::strcmp(item.registration.info.ia_name, name) == 0) {
      return {item.registration, item.parameters};
    }
  }
  throw Error(failure(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), "no such entry");
}

// Consumers probe entries in turn, so a failure is logged only for someone who is debugging. Our own registry
// takes the `cause`, and knows when else to show it.
template <class Open>
DAT_RETURN probing(const char* name, dat::OpenCause* cause, Open open) {
  return no_cancel_catching([&] {
    configure_log(call_on_event_thread<log_due_repeats>);
    const StandardNumbersTaken no_standard_numbers;
    try {
      const auto [registration, parameters] = entry_named(name);
      open(registration, parameters);
      return DAT_RETURN{DAT_SUCCESS};
    } catch (const std::exception& error) {
      const ErrorText text = cause_of(error);
      if (cause != nullptr) std::snprintf(cause->data(), cause->size(), "%s", text.data());
      if (setting_if_set("DAPL_DBG_TYPE").value_or(0) != 0)
        log_always("cannot open %s: %s", name, text.data());
      return code_of(error);
    }
  });
}

DAT_RETURN close_as(DAT_HANDLE_TYPE type, DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  return no_cancel_catching([&] {
    std::unique_ptr<OpenAdapter> closing;
    {
      const LockedSlot locked(handle, LockedSlot::Side::Control, type);
      require(static_cast<bool>(locked), kInvalidHandle<Adapter>);
      auto& adapter = static_cast<OpenAdapter&>(locked.as<Adapter>());
      adapter.begin_close(flags);
      closing.reset(&adapter);
    }
    // Freeing comes first, because it wakes an agent that is waiting on one of the EVDs.
    closing.reset();
    await_agent_of(handle);
  });
}

}  // namespace

DAT_RETURN open_adapter(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* handle) {
  return open_with_cause(name, async_evd_length, async_evd, handle, nullptr);
}

DAT_RETURN open_with_cause(DAT_HANDLE entry, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                           DAT_IA_HANDLE* handle, dat::OpenCause* cause) {
  const auto* name = static_cast<const char*>(entry);
  if (name == nullptr) return invalid_argument(1);
  if (async_evd_length < 0) return invalid_argument(2);
  if (async_evd == nullptr) return invalid_argument(3);
  if (handle == nullptr) return invalid_argument(4);
  return probing(name, cause, [&](const Registration& registration, const std::string& parameters) {
    const Adapter* adapter = OpenAdapter::open(registration, parameters, async_evd_length).release();
    // Adapters do not share an EVD, so a consumer that asks for an existing one is told it is out of reach.
    *async_evd = *async_evd == DAT_EVD_ASYNC_EXISTS ? DAT_EVD_OUT_OF_SCOPE : adapter->async_evd()->handle();
    *handle = adapter->handle();
  });
}

DAT_RETURN close_adapter(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  return close_as(Adapter::kType, handle, flags);
}

DAT_RETURN open_query(DAT_HANDLE name, DAT_IA_HANDLE* handle, DAT_IA_ATTR_MASK adapter_mask,
                      DAT_IA_ATTR* adapter_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
                      DAT_PROVIDER_ATTR* provider_attributes) {
  if (name == nullptr) return invalid_argument(1);
  if (handle == nullptr) return invalid_argument(2);
  const auto* entry = static_cast<const char*>(name);
  return probing(entry, nullptr, [&](const Registration& registration, const std::string& parameters) {
    std::unique_ptr<OpenAdapter> adapter = OpenAdapter::open_for_query(registration, parameters);
    ia_query(*adapter, nullptr, adapter_mask, adapter_attributes, provider_mask, provider_attributes);
    *handle = adapter.release()->handle();
  });
}

DAT_RETURN close_query(DAT_IA_HANDLE handle) {
  return close_as(kQueryHandleType, handle, DAT_CLOSE_ABRUPT_FLAG);
}

}  // namespace dapl

#pragma GCC visibility push(default)
extern "C" {

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
  dapl::no_cancel_catching(
      [&] { dat_registry_add_provider(&dapl::enter(*info, parameters != nullptr ? parameters : ""), info); });
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  if (const DAT_PROVIDER* table = dapl::leave(*info)) dat_registry_remove_provider(table, info);
}

// OFA dapl's registry looks for this name; calls go through the table.
DAT_RETURN dapl_extensions(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  return dapl::extension(handle, operation, arguments);
}
}
#pragma GCC visibility pop
