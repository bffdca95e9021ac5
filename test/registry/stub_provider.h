// A provider that does nothing but show what the registry asks of it. Like OFA dapl's, it does not link to
// libdat2 and is really unloaded. Words in an entry's parameters change it:
//   unregistered  init adds no table          absent    opens fail
//   plain         it reports no extension     safe      it reports DAT_THREAD_SAFE
//   related       it calls other adapters its own other paths
//   crash, hang   opens do that
#pragma once

#include <dat2/dat_registry.h>

// If the program defines this, it hears "init NAME PARAMETERS", "open NAME", "close NAME", "wait" and
// "fini NAME", from inside those calls.
extern "C" [[gnu::weak]] void stub_reports(const char* what);

// Any other call returns the offset of its slot in the table. An adapter's asynchronous EVD is its object
// under another name. Graceful closes are refused. An extended operation returns its first argument.
#define STUB_ANSWER(call) static_cast<DAT_RETURN>(offsetof(DAT_PROVIDER, call##_func))
