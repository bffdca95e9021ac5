// The calls that carry nearly all traffic. They are compiled with a device's own types, so that each is one
// function from the dispatch table to the device's library.
#pragma once

#include "dapl/api/call.h"
#include "dapl/endpoint/completion.h"
#include "dapl/endpoint/post.h"

namespace dapl {

// Every queue pair of the device is a `Pair`, every completion queue a `Queue`, and every shared queue a
// `Shared`. Call it where their posts and polls are defined.
template <class Pair, class Queue, class Shared = SharedQueue>
void fill_transfer_calls(DAT_PROVIDER& table) {
  table.ep_post_recv_func = Call<&Endpoint::post_recv<Pair>>::transfer;
  table.ep_post_send_func = Call<&Endpoint::post_send<Pair>>::transfer;
  table.ep_post_rdma_write_func = Call<&Endpoint::post_rdma_write<Pair>>::transfer;
  table.srq_post_recv_func = Call<&Srq::post_recv<Shared>>::transfer;
  table.evd_dequeue_func = Call<&Evd::dequeue<Queue>>::transfer;
}

}  // namespace dapl
