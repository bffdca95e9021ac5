/* The DAT interface, object by object. Consumers include <dat2/udat.h>. */
#ifndef _DAT_H_
#define _DAT_H_

#include <dat2/udat/adapter.h>
#include <dat2/udat/connection.h>
#include <dat2/udat/dispatcher.h>
#include <dat2/udat/endpoint.h>
#include <dat2/udat/event.h>
#include <dat2/udat/memory.h>
#include <dat2/udat/transfer.h>

#endif
