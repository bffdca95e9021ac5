/* The InfiniBand extension: atomics, immediate data, datagrams and counters. */
#ifndef _DAT_IB_EXTENSIONS_H_
#define _DAT_IB_EXTENSIONS_H_

/* An adapter has it if extension_supported is DAT_EXTENSION_IB. The posts follow the rules of ordinary
 * posts, but complete as a DAT_IB_DTO_EVENT. Every cookie is a DAT_DTO_COOKIE. */

#include <dat2/udat/ib_collectives.h>
#include <dat2/udat/ib_counters.h>
#include <dat2/udat/ib_types.h>

/* Adds to an aligned 64-bit word at the peer, atomically. The old value goes to the local segment. */
#define dat_ib_post_fetch_and_add(ep, addend, local, cookie, remote, flags)         \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(addend), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* Replaces such a word if it has the expected value. The old value goes to the local segment either way. */
#define dat_ib_post_cmp_and_swap(ep, expected, desired, local, cookie, remote, flags)                       \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(expected), (DAT_UINT64)(desired), \
                   (DAT_LMR_TRIPLET*)(local), (cookie), (DAT_RMR_TRIPLET*)(remote),                         \
                   (DAT_COMPLETION_FLAGS)(flags))

/* An RDMA write that also completes one of the peer's receives, with 32 bits of data in the event. */
#define dat_ib_post_rdma_write_immed(ep, segment_count, segments, cookie, remote, immediate, flags) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(segment_count),        \
                   (DAT_LMR_TRIPLET*)(segments), (cookie), (DAT_RMR_TRIPLET*)(remote),              \
                   (DAT_UINT32)(immediate), (DAT_COMPLETION_FLAGS)(flags))

/* Sends a datagram from a DAT_IB_SERVICE_TYPE_UD endpoint. The destination comes from a
 * DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED. */
#define dat_ib_post_send_ud(ep, segment_count, segments, destination, cookie, flags)           \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_SEND_OP, (DAT_COUNT)(segment_count),            \
                   (DAT_LMR_TRIPLET*)(segments), (DAT_IB_ADDR_HANDLE*)(destination), (cookie), \
                   (DAT_COMPLETION_FLAGS)(flags))

/* Offers a buffer for a datagram, which lands after 40 bytes of routing header. */
#define dat_ib_post_recv_ud dat_ep_post_recv

/* Frees the state behind the context of such an event, with its private data. The destination stays
 * usable. */
#define dat_ib_ud_cm_free(ep, context) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_CM_FREE_OP, DAT_AS_CONTEXT_(context))

/* Frees a destination. Every send to it must have completed. */
#define dat_ib_ud_ah_free(ep, destination) \
  dat_extension_op((DAT_HANDLE)(ep), DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE*)(destination))

/* Reads an adapter's attributes without opening it for use. They stay valid until dat_ib_close_query, the
 * only call that takes this handle. */
#define dat_ib_open_query(name, handle, ia_mask, ia_attr, provider_mask, provider_attr)               \
  dat_extension_op(DAT_HANDLE_NULL, DAT_IB_OPEN_QUERY_OP, (const char*)(name), (DAT_HANDLE*)(handle), \
                   (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR*)(ia_attr),                              \
                   (DAT_PROVIDER_ATTR_MASK)(provider_mask), (DAT_PROVIDER_ATTR*)(provider_attr))
#define dat_ib_close_query(handle) dat_extension_op((DAT_HANDLE)(handle), DAT_IB_CLOSE_QUERY_OP)

/* Names the type of a return code, extended or not. */
static __inline__ DAT_RETURN dat_strerror_extension(DAT_IB_RETURN status, const char** message) {
  if (DAT_GET_TYPE(status) != (DAT_UINT32)DAT_IB_ERR) return dat_strerror(status, message, NULL);
  *message = "DAT_IB_ERR";
  return DAT_SUCCESS;
}

/* Names the status of an extended event; success is a blank. */
static __inline__ DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char** message) {
  static const char* const names[] = {" ", "DAT_IB_OP_ERR", "DAT_IB_COLL_COMP_ERR"};
  const int known = (DAT_UINT32)status < sizeof names / sizeof *names;
  *message = known ? names[status] : "not a DAT_IB_STATUS";
  return known ? DAT_SUCCESS : DAT_INVALID_PARAMETER;
}

#endif
