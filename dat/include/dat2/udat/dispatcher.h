/* Event queues (EVD), and objects that watch several of them (CNO). */
#ifndef _UDAT_DISPATCHER_H_
#define _UDAT_DISPATCHER_H_

#include <dat2/udat/event.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Event dispatchers ---- */

/* Which kinds of event an EVD takes. */
typedef enum dat_evd_flags {
  DAT_EVD_SOFTWARE_FLAG = 0x001,
  DAT_EVD_CR_FLAG = 0x010,
  DAT_EVD_DTO_FLAG = 0x020,
  DAT_EVD_CONNECTION_FLAG = 0x040,
  DAT_EVD_RMR_BIND_FLAG = 0x080,
  DAT_EVD_ASYNC_FLAG = 0x100,
  DAT_EVD_DEFAULT_FLAG = 0x1F0,
  DAT_EVD_EXTENSION_BASE = 0x200
} DAT_EVD_FLAGS;

typedef enum dat_evd_state {
  DAT_EVD_STATE_ENABLED = 0x01,
  DAT_EVD_STATE_DISABLED = 0x02,
  DAT_EVD_STATE_WAITABLE = 0x04,
  DAT_EVD_STATE_UNWAITABLE = 0x08,
  DAT_EVD_STATE_CONFIG_NOTIFY = 0x10,
  DAT_EVD_STATE_CONFIG_SOLICITED = 0x20,
  DAT_EVD_STATE_CONFIG_THRESHOLD = 0x30
} DAT_EVD_STATE;

typedef struct dat_evd_param {
  DAT_IA_HANDLE ia_handle;
  DAT_COUNT evd_qlen;
  DAT_EVD_STATE evd_state;
  DAT_CNO_HANDLE cno_handle;
  DAT_EVD_FLAGS evd_flags;
} DAT_EVD_PARAM;

typedef enum dat_evd_param_mask {
  DAT_EVD_FIELD_IA_HANDLE = 0x01,
  DAT_EVD_FIELD_EVD_QLEN = 0x02,
  DAT_EVD_FIELD_EVD_STATE = 0x04,
  DAT_EVD_FIELD_CNO = 0x08,
  DAT_EVD_FIELD_EVD_FLAGS = 0x10,
  DAT_EVD_FIELD_ALL = 0x1F
} DAT_EVD_PARAM_MASK;

/* Creates a queue for at least min_qlen events. cno may be DAT_HANDLE_NULL. The software, CR, DTO,
 * connection and bind flags mix freely. Asynchronous events go only to the EVD that dat_ia_open makes, so
 * their flag gives DAT_INVALID_PARAMETER, as do DAT_EVD_DEFAULT_FLAG, which includes it, and a length beyond
 * max_evd_qlen. */
DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_qlen, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                          DAT_EVD_HANDLE* evd);

/* Reads an EVD's parameters, among them its real length. */
DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param);

/* Changes the length and keeps the events. Returns DAT_INVALID_STATE if they would not fit. */
DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_qlen);

/* Frees an EVD with its events. Returns DAT_INVALID_STATE while an endpoint, a service point or the
 * adapter uses it. */
DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd);

/* Takes the oldest event and never blocks. Returns DAT_QUEUE_EMPTY if there is none, and DAT_INVALID_STATE
 * while another thread waits. */
DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event);

/* Blocks until threshold events are queued, takes the oldest, and tells how many remain. The timeout is in
 * microseconds, or DAT_TIMEOUT_INFINITE. One thread may wait at a time, and it may be cancelled there.
 * Returns DAT_TIMEOUT_EXPIRED, DAT_INTERRUPTED_CALL if a signal ends a wait for transfers, DAT_INVALID_STATE
 * for a second waiter or an unwaitable EVD, or DAT_ABORT if the EVD is destroyed meanwhile. */
DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                        DAT_COUNT* remaining);

/* Queues a DAT_SOFTWARE_EVENT on an EVD created for them. Returns DAT_QUEUE_FULL if there is no room. */
DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event);

/* Wakes the waiter and makes waits return DAT_INVALID_STATE. Events still arrive and can be dequeued. */
DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd);

/* Allows waits again. */
DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd);

/* Attaches the EVD to another CNO, or to none. */
DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno);

/* Lets new events trigger the CNO, as they do at first. */
DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd);

/* Stops events from triggering the CNO. They are still queued. */
DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd);

/* ---- Consumer notification objects ---- */

/* Called with instance_data and the EVD that has an event, on a thread of the provider's choice. */
typedef void (*DAT_AGENT_FUNC)(DAT_PVOID instance_data, DAT_EVD_HANDLE evd);

typedef struct dat_os_wait_proxy_agent {
  DAT_PVOID instance_data;
  DAT_AGENT_FUNC proxy_agent_func;
} DAT_OS_WAIT_PROXY_AGENT;

#ifdef __cplusplus
#define DAT_OS_WAIT_PROXY_AGENT_NULL (DAT_OS_WAIT_PROXY_AGENT())
#else
#define DAT_OS_WAIT_PROXY_AGENT_NULL ((DAT_OS_WAIT_PROXY_AGENT){NULL, NULL})
#endif

typedef enum dat_proxy_type {
  DAT_PROXY_TYPE_NONE = 0x0,
  DAT_PROXY_TYPE_AGENT = 0x1,
  DAT_PROXY_TYPE_FD = 0x2
} DAT_PROXY_TYPE;

typedef struct dat_cno_param {
  DAT_IA_HANDLE ia_handle;
  DAT_PROXY_TYPE proxy_type;
  union {
    DAT_OS_WAIT_PROXY_AGENT agent;
    DAT_FD fd;
    DAT_PVOID none;
  } proxy;
} DAT_CNO_PARAM;

/* Unlike the other masks these are not separate bits; the binary interface fixes the values. */
typedef enum dat_cno_param_mask {
  DAT_CNO_FIELD_IA_HANDLE = 0x1,
  DAT_CNO_FIELD_PROXY_TYPE = 0x2,
  DAT_CNO_FIELD_PROXY = 0x3,
  DAT_CNO_FIELD_ALL = 0x4
} DAT_CNO_PARAM_MASK;

/* Creates a CNO. The agent, unless it is DAT_OS_WAIT_PROXY_AGENT_NULL, is called once, at the next
 * trigger. */
DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno);

/* Creates a CNO and a descriptor for poll(2). It is readable while the CNO holds a trigger. Never read or
 * close it: taking the last trigger with dat_cno_trigger clears it, and dat_cno_free closes it.
 * Edge-triggered epoll is safe if each wake-up takes triggers until there is none, and empties each EVD that
 * they name. */
DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* fd, DAT_CNO_HANDLE* cno);

/* Sets the agent for the next trigger. */
DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent);

/* Reads a CNO's parameters. */
DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* param);

/* Blocks until an attached EVD triggers the CNO, and names that EVD. Others may hold events too. The
 * timeout is in microseconds, or DAT_TIMEOUT_INFINITE. The thread may be cancelled there. Returns
 * DAT_QUEUE_EMPTY when the time is up. */
DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd);

/* The same without blocking: takes one trigger, or returns DAT_QUEUE_EMPTY. */
DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd);

/* Frees a CNO. Returns DAT_INVALID_STATE while an EVD is attached or a thread waits. */
DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno);

#ifdef __cplusplus
}
#endif

#endif
