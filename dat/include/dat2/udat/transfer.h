/* Posting data transfers, and shared receive queues. */
#ifndef _UDAT_TRANSFER_H_
#define _UDAT_TRANSFER_H_

#include <dat2/udat/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A post queues an operation and returns. The memory is the provider's until the operation's one
 * completion, an event with a DAT_DTO_COMPLETION_EVENT_DATA. Receives may be posted in any state; requests
 * need a connected endpoint, or a disconnected one, which flushes them, and otherwise return
 * DAT_INVALID_STATE. A full work queue gives DAT_INSUFFICIENT_RESOURCES. */

/* Offers a buffer for the next message that arrives. */
DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* Sends the segments as one message, into the peer's oldest receive. */
DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* The same, and if invalidate is true revokes the peer's RMR that has this key. */
DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT segment_count,
                                            DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                            DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
                                            DAT_RMR_CONTEXT rmr_context);

/* Copies the segments into the peer's memory. The peer gets no event. */
DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags);

/* Copies the peer's memory into the segments. The peer gets no event. */
DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags);

/* The same, into one local range that is named by its remote key. */
DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                        const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags);

/* ---- Shared receive queues: one pool of receive buffers for many endpoints ---- */

/* A message that finds the SRQ empty waits for a buffer, as one does that finds no receive; on iWARP it
 * breaks the connection. Buffers that no endpoint has taken are never flushed: dat_srq_free discards them. */

/* An SRQ has no event number of its own. The adapter's asynchronous EVD gets DAT_ASYNC_ERROR_EP_BROKEN, and
 * the handle and the reason tell the cases apart. With the SRQ's handle, DAT_SRQ_LOW_WATERMARK_EVENT is its
 * watermark and DAT_SRQ_OTHER_ERROR its failure. With an endpoint's, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT is
 * that endpoint's soft limit. Each endpoint also posts one with DAT_EP_OTHER_ERROR when its connection has
 * ended, which is no fault. */

#define DAT_SRQ_LW_DEFAULT 0x0 /* No low watermark */

typedef enum dat_srq_state {
  DAT_SRQ_STATE_ERROR,
  DAT_SRQ_STATE_OPERATIONAL,
  DAT_SRQ_STATE_SHUTDOWN
} DAT_SRQ_STATE;

typedef struct dat_srq_attr {
  DAT_COUNT max_recv_dtos;
  DAT_COUNT max_recv_iov;
  DAT_COUNT low_watermark;
} DAT_SRQ_ATTR;

typedef struct dat_srq_param {
  DAT_IA_HANDLE ia_handle;
  DAT_SRQ_STATE srq_state;
  DAT_PZ_HANDLE pz_handle;
  DAT_COUNT max_recv_dtos;
  DAT_COUNT max_recv_iov;
  DAT_COUNT low_watermark;
  DAT_COUNT available_dto_count;   /* Buffers that no endpoint has taken */
  DAT_COUNT outstanding_dto_count; /* Buffers whose completion is not yet dequeued */
} DAT_SRQ_PARAM;

typedef enum dat_srq_param_mask {
  DAT_SRQ_FIELD_IA_HANDLE = 0x001,
  DAT_SRQ_FIELD_SRQ_STATE = 0x002,
  DAT_SRQ_FIELD_PZ_HANDLE = 0x004,
  DAT_SRQ_FIELD_MAX_RECV_DTO = 0x008,
  DAT_SRQ_FIELD_MAX_RECV_IOV = 0x010,
  DAT_SRQ_FIELD_LOW_WATERMARK = 0x020,
  DAT_SRQ_FIELD_AVAILABLE_DTO_COUNT = 0x040,
  DAT_SRQ_FIELD_OUTSTANDING_DTO_COUNT = 0x080,
  DAT_SRQ_FIELD_ALL = 0x0FF
} DAT_SRQ_PARAM_MASK;

/* Creates an empty SRQ. Returns DAT_MODEL_NOT_SUPPORTED unless the provider reports srq_supported. */
DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attr, DAT_SRQ_HANDLE* srq);

/* Adds a buffer. It completes on the receive EVD of the endpoint that takes it, with a
 * DAT_DTO_COMPLETION_EVENT_DATA. */
DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT segment_count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie);

/* Reads an SRQ's parameters. */
DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* param);

/* Changes the capacity. Returns DAT_INVALID_STATE if the outstanding buffers or the watermark would not
 * fit. */
DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos);

/* Asks for one asynchronous event, when fewer buffers than this are available. */
DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark);

/* Frees an SRQ. Returns DAT_INVALID_STATE while an endpoint uses it. */
DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq);

#ifdef __cplusplus
}
#endif

#endif
