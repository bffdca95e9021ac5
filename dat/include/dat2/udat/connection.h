/* Connecting, listening, and answering requests. */
#ifndef _UDAT_CONNECTION_H_
#define _UDAT_CONNECTION_H_

#include <dat2/udat/handle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The active side ---- */

/* The timeout of a connect is in microseconds, or DAT_TIMEOUT_INFINITE. The events of a connection carry a
 * DAT_CONNECTION_EVENT_DATA, and their DAT_EVENT_NUMBER gives the outcome. */

typedef enum dat_connect_flags {
  DAT_CONNECT_DEFAULT_FLAG = 0x00,
  DAT_CONNECT_MULTIPATH_FLAG = 0x01,
  DAT_CONNECT_MULTIPATH_REQUIRED_FLAG = 0x02
} DAT_CONNECT_FLAGS;
#define DAT_CONNECT_MULTIPATH_REQUESTED_FLAG DAT_CONNECT_MULTIPATH_FLAG

/* Starts to connect an unconnected endpoint, and returns. Exactly one event on its connect EVD gives the
 * outcome, within the timeout. Private data is at most max_private_data_size bytes. Returns
 * DAT_INVALID_STATE in any other state, or DAT_INVALID_ADDRESS. */
DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data,
                          DAT_QOS qos, DAT_CONNECT_FLAGS flags);

/* The same, to the address and qualifier that a connected endpoint was connected to. */
DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos);

/* The same, to a common service point: the address holds the port. */
DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_data_size, DAT_PVOID private_data);

/* Starts to end a connection, from either side, or gives up an attempt. A graceful end lets posted
 * requests finish first. What remains is flushed, and each side gets one event. */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags);

/* ---- Public service points: any number of requests ---- */

/* The event of a request carries a DAT_CR_ARRIVAL_EVENT_DATA. */

typedef enum dat_psp_flags {
  DAT_PSP_CONSUMER_FLAG = 0x00, /* The consumer brings the endpoint */
  DAT_PSP_PROVIDER_FLAG = 0x01  /* Each request comes with one */
} DAT_PSP_FLAGS;

typedef struct dat_psp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_PSP_FLAGS psp_flags;
} DAT_PSP_PARAM;

typedef enum dat_psp_param_mask {
  DAT_PSP_FIELD_IA_HANDLE = 0x01,
  DAT_PSP_FIELD_CONN_QUAL = 0x02,
  DAT_PSP_FIELD_EVD_HANDLE = 0x04,
  DAT_PSP_FIELD_PSP_FLAGS = 0x08,
  DAT_PSP_FIELD_ALL = 0x0F
} DAT_PSP_PARAM_MASK;

/* Listens on a qualifier. Each request is a DAT_CONNECTION_REQUEST_EVENT on the EVD, whose length is the
 * backlog. Returns DAT_CONN_QUAL_IN_USE if it is taken. */
DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp);

/* The same, on a free qualifier that it reports. Returns DAT_CONN_QUAL_UNAVAILABLE if there is none. */
DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp);

/* Reads a PSP's parameters. */
DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param);

/* Stops listening. Connections and delivered requests live on. */
DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp);

/* ---- Reserved service points: one request, for one endpoint ---- */

typedef struct dat_rsp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_EP_HANDLE ep_handle;
} DAT_RSP_PARAM;

typedef enum dat_rsp_param_mask {
  DAT_RSP_FIELD_IA_HANDLE = 0x01,
  DAT_RSP_FIELD_CONN_QUAL = 0x02,
  DAT_RSP_FIELD_EVD_HANDLE = 0x04,
  DAT_RSP_FIELD_EP_HANDLE = 0x08,
  DAT_RSP_FIELD_ALL = 0x0F
} DAT_RSP_PARAM_MASK;

/* Reserves an unconnected endpoint for the first request on a qualifier. Returns DAT_CONN_QUAL_IN_USE if
 * it is taken. */
DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp);

/* Reads an RSP's parameters. */
DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param);

/* Stops listening. If no request came, the endpoint is unconnected again. */
DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp);

/* ---- Common service points: listeners with a socket address ---- */

typedef struct dat_csp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_COMM* comm;
  DAT_IA_ADDRESS_PTR address_ptr;
  DAT_EVD_HANDLE evd_handle;
} DAT_CSP_PARAM;

typedef enum dat_csp_param_mask {
  DAT_CSP_FIELD_IA_HANDLE = 0x01,
  DAT_CSP_FIELD_COMM = 0x02,
  DAT_CSP_FIELD_IA_ADDRESS = 0x04,
  DAT_CSP_FIELD_EVD_HANDLE = 0x08,
  DAT_CSP_FIELD_ALL = 0x0F
} DAT_CSP_PARAM_MASK;

/* Listens on the port in the address. Returns DAT_PORT_IN_USE or DAT_COMM_NOT_SUPPORTED. */
DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE* csp);

/* Reads a CSP's parameters. */
DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* param);

/* Stops listening. */
DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp);

/* ---- Connection requests: a successful accept, reject or handoff frees the request ---- */

typedef struct dat_cr_param {
  DAT_IA_ADDRESS_PTR remote_ia_address_ptr;
  DAT_PORT_QUAL remote_port_qual;
  DAT_COUNT private_data_size;
  DAT_PVOID private_data;        /* Valid until the request is answered */
  DAT_EP_HANDLE local_ep_handle; /* From an RSP or DAT_PSP_PROVIDER_FLAG, else null */
} DAT_CR_PARAM;

typedef enum dat_cr_param_mask {
  DAT_CR_FIELD_REMOTE_IA_ADDRESS_PTR = 0x01,
  DAT_CR_FIELD_REMOTE_PORT_QUAL = 0x02,
  DAT_CR_FIELD_PRIVATE_DATA_SIZE = 0x04,
  DAT_CR_FIELD_PRIVATE_DATA = 0x08,
  DAT_CR_FIELD_LOCAL_EP_HANDLE = 0x10,
  DAT_CR_FIELD_ALL = 0x1F
} DAT_CR_PARAM_MASK;

/* Reads who is asking, and their private data. */
DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param);

/* Accepts on an unconnected endpoint, or with DAT_HANDLE_NULL on the request's own. The outcome is an
 * event on that endpoint's connect EVD. */
DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                         DAT_PVOID private_data);

/* Refuses. The peer gets DAT_CONNECTION_EVENT_PEER_REJECTED with the private data. */
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data);

/* Passes the request to the service point that has this qualifier on the same adapter. */
DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier);

#ifdef __cplusplus
}
#endif

#endif
