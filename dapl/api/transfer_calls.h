// The calls that carry nearly all traffic. They are compiled with a device's own types, so that each is one
// function from the dispatch table to the device's library.
#pragma once

#include "dapl/api/call.h"
#include "dapl/endpoint/dequeue.h"
#include "dapl/endpoint/post.h"

namespace dapl {

// Every queue pair of the device is a `Pair` and every completion queue a `Queue`. Call it where their posts
// and polls are defined.
template <class Pair, class Queue>
void fill_transfer_calls(DAT_PROVIDER& table) {
  table.ep_post_recv_func = Call<&Endpoint::post_recv<Pair>>::transfer;
  table.ep_post_send_func = Call<&Endpoint::post_send<Pair>>::transfer;
  table.ep_post_rdma_write_func = Call<&Endpoint::post_rdma_write<Pair>>::transfer;
  if constexpr (ShowsNextCompletion<Queue>) {
    table.evd_dequeue_func = Call<&dequeue_directly<Queue>>::transfer;
  } else {
    table.evd_dequeue_func = Call<&Evd::dequeue<Queue>>::transfer;
  }
}

}  // namespace dapl
