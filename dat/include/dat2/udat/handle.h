/* Handles, and the types that every kind of object uses. */
#ifndef _UDAT_HANDLE_H_
#define _UDAT_HANDLE_H_

#include <dat2/dat_error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef DAT_PVOID DAT_HANDLE;
typedef DAT_HANDLE DAT_IA_HANDLE;  /* Interface adapter */
typedef DAT_HANDLE DAT_PZ_HANDLE;  /* Protection zone */
typedef DAT_HANDLE DAT_LMR_HANDLE; /* Local memory region */
typedef DAT_HANDLE DAT_RMR_HANDLE; /* Remote memory region: a window on an LMR */
typedef DAT_HANDLE DAT_EVD_HANDLE; /* Event dispatcher */
typedef DAT_HANDLE DAT_CNO_HANDLE; /* Consumer notification object */
typedef DAT_HANDLE DAT_EP_HANDLE;  /* Endpoint */
typedef DAT_HANDLE DAT_SRQ_HANDLE; /* Shared receive queue */
typedef DAT_HANDLE DAT_PSP_HANDLE; /* Public service point */
typedef DAT_HANDLE DAT_RSP_HANDLE; /* Reserved service point */
typedef DAT_HANDLE DAT_CSP_HANDLE; /* Common service point */
typedef DAT_HANDLE DAT_CR_HANDLE;  /* Connection request */
#define DAT_HANDLE_NULL ((DAT_HANDLE)NULL)

typedef enum dat_handle_type {
  DAT_HANDLE_TYPE_CR,
  DAT_HANDLE_TYPE_EP,
  DAT_HANDLE_TYPE_EVD,
  DAT_HANDLE_TYPE_IA,
  DAT_HANDLE_TYPE_LMR,
  DAT_HANDLE_TYPE_PSP,
  DAT_HANDLE_TYPE_PZ,
  DAT_HANDLE_TYPE_RMR,
  DAT_HANDLE_TYPE_RSP,
  DAT_HANDLE_TYPE_CNO,
  DAT_HANDLE_TYPE_SRQ,
  DAT_HANDLE_TYPE_CSP,
  DAT_HANDLE_TYPE_EXTENSION_BASE
} DAT_HANDLE_TYPE;

typedef enum dat_boolean { DAT_FALSE = 0, DAT_TRUE = 1 } DAT_BOOLEAN;

typedef char* DAT_NAME_PTR;
#define DAT_NAME_MAX_LENGTH 256 /* With the terminating NUL */

typedef struct dat_named_attr {
  const char* name;
  const char* value;
} DAT_NAMED_ATTR;

/* Microseconds, so the longest finite one is 71 minutes. */
typedef DAT_UINT32 DAT_TIMEOUT;
#define DAT_TIMEOUT_INFINITE ((DAT_TIMEOUT)~0)

/* A count that the provider cannot tell. */
#define DAT_VALUE_UNKNOWN ((DAT_COUNT)-2)

/* An adapter's address, and the number that picks a service there as a port does. */
typedef DAT_SOCK_ADDR* DAT_IA_ADDRESS_PTR;
typedef DAT_UINT64 DAT_CONN_QUAL;
typedef DAT_UINT64 DAT_PORT_QUAL;

/* The consumer's own value, which the provider hands back untouched. */
typedef union dat_context {
  DAT_PVOID as_ptr;
  DAT_UINT64 as_64;
  DAT_UVERYLONG as_index;
} DAT_CONTEXT;
typedef DAT_CONTEXT DAT_DTO_COOKIE;
typedef DAT_CONTEXT DAT_RMR_COOKIE;

typedef enum dat_close_flags { DAT_CLOSE_ABRUPT_FLAG = 0x00, DAT_CLOSE_GRACEFUL_FLAG = 0x01 } DAT_CLOSE_FLAGS;
#define DAT_CLOSE_DEFAULT DAT_CLOSE_ABRUPT_FLAG

typedef enum dat_qos {
  DAT_QOS_BEST_EFFORT = 0x00,
  DAT_QOS_HIGH_THROUGHPUT = 0x01,
  DAT_QOS_LOW_LATENCY = 0x02,
  DAT_QOS_ECONOMY = 0x04,
  DAT_QOS_PREMIUM = 0x08
} DAT_QOS;

/* How a posted operation is ordered and reported. */
typedef enum dat_completion_flags {
  DAT_COMPLETION_DEFAULT_FLAG = 0x00,
  DAT_COMPLETION_SUPPRESS_FLAG = 0x01,       /* No event if it succeeds */
  DAT_COMPLETION_SOLICITED_WAIT_FLAG = 0x02, /* Accepted; every message wakes the receiver */
  DAT_COMPLETION_UNSIGNALLED_FLAG = 0x04,    /* Accepted, and has no effect */
  DAT_COMPLETION_BARRIER_FENCE_FLAG = 0x08,  /* Start after earlier RDMA reads end */
  DAT_COMPLETION_EVD_THRESHOLD_FLAG = 0x10,  /* Endpoint attribute: waits use their threshold */
  DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG = 0x20
} DAT_COMPLETION_FLAGS;

/* Attaches one value to any object, in place of the previous one. */
DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);

/* Reads that value back; it is zero until set. */
DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context);

/* Tells which kind of object a handle names. */
DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type);

typedef int DAT_EXTENDED_OP;
#define DAT_IB_EXTENSION 1
#define DAT_IW_EXTENSION 2
#define DAT_OPEN_EXTENSION_BASE 0x1000  /* Operations with this bit load a provider, by name */
#define DAT_CLOSE_EXTENSION_BASE 0x2000 /* and those with this bit release it */

/* Runs an extended operation; use the macros of <dat2/dat_ib_extensions.h>. Returns DAT_NOT_IMPLEMENTED if
 * the provider lacks it. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...);

#ifdef __cplusplus
}
#endif

#endif
