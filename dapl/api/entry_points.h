// The calls that do not belong to one object, and so are not made by Call.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <cstdarg>

#include "dat/own_provider.h"

namespace dapl {

// Every slot but device_name.
DAT_PROVIDER dispatch_table();

DAT_RETURN open_adapter(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* handle);
DAT_RETURN close_adapter(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags);
// To these two the registry passes the entry's name in the place of a handle.
DAT_RETURN open_with_cause(DAT_HANDLE entry, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                           DAT_IA_HANDLE* handle, dat::OpenCause* cause);
DAT_RETURN open_query(DAT_HANDLE name, DAT_IA_HANDLE* handle, DAT_IA_ATTR_MASK adapter_mask,
                      DAT_IA_ATTR* adapter_attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
                      DAT_PROVIDER_ATTR* provider_attributes);
DAT_RETURN close_query(DAT_IA_HANDLE handle);

DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);

DAT_RETURN query_counters(DAT_HANDLE handle, int index, DAT_UINT64* values, int reset);
DAT_RETURN print_counters(DAT_HANDLE handle, int index, int reset);
DAT_RETURN start_counters(DAT_HANDLE handle, int kind);
DAT_RETURN stop_counters(DAT_HANDLE handle, int kind);

}  // namespace dapl
