// Unpacks the variadic calls of the IB extension.
#include <tuple>

#include "dapl/api/call.h"
#include "dapl/api/entry_points.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

template <class Type>
Type next_argument(va_list& arguments) {
  return va_arg(arguments, Type);
}

// Calls `function` on the handle and on the arguments that its signature asks for.
template <class... Types>
DAT_RETURN forward(DAT_RETURN (*function)(DAT_HANDLE, Types...), DAT_HANDLE handle, va_list arguments) {
  va_list rest;
  va_copy(rest, arguments);
  // Braces evaluate from left to right, which a function call does not.
  const std::tuple<Types...> values{next_argument<Types>(rest)...};
  va_end(rest);
  return std::apply([&](Types... each) { return function(handle, each...); }, values);
}

DAT_RETURN fetch_and_add(Endpoint& endpoint, uint64_t addend, DAT_LMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                         DAT_RMR_TRIPLET* remote, uint32_t flags) {
  return endpoint.post_atomic(addend, std::nullopt, local, cookie, remote, flags);
}

DAT_RETURN compare_and_swap(Endpoint& endpoint, uint64_t expected, uint64_t swap, DAT_LMR_TRIPLET* local,
                            DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET* remote, uint32_t flags) {
  return endpoint.post_atomic(expected, swap, local, cookie, remote, flags);
}

void free_exchange(Endpoint& endpoint, DAT_CONTEXT context) { endpoint.datagrams().free_exchange(context); }

void free_address_handle(Endpoint& endpoint, const DAT_IB_ADDR_HANDLE* peer) {
  endpoint.datagrams().free_address_handle(peer);
}

}  // namespace

DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  switch (operation) {
    case DAT_IB_FETCH_AND_ADD_OP: return forward(Call<&fetch_and_add>::transfer, handle, arguments);
    case DAT_IB_CMP_AND_SWAP_OP: return forward(Call<&compare_and_swap>::transfer, handle, arguments);
    case DAT_IB_RDMA_WRITE_IMMED_OP:
      return forward(Call<&Endpoint::post_write_with_immediate>::transfer, handle, arguments);
    case DAT_IB_UD_SEND_OP: return forward(Call<&Endpoint::post_datagram>::transfer, handle, arguments);
    case DAT_IB_UD_CM_FREE_OP: return forward(Call<&free_exchange>::control, handle, arguments);
    case DAT_IB_UD_AH_FREE_OP: return forward(Call<&free_address_handle>::control, handle, arguments);
    case DAT_IB_QUERY_COUNTERS_OP: return forward(query_counters, handle, arguments);
    case DAT_IB_PRINT_COUNTERS_OP: return forward(print_counters, handle, arguments);
    case DAT_IB_START_COUNTERS_OP: return forward(start_counters, handle, arguments);
    case DAT_IB_STOP_COUNTERS_OP: return forward(stop_counters, handle, arguments);
    case dat::kOpenWithCauseOp: return forward(open_with_cause, handle, arguments);
    case DAT_IB_OPEN_QUERY_OP: return forward(open_query, handle, arguments);
    case DAT_IB_CLOSE_QUERY_OP: return close_query(handle);
    default: return DAT_NOT_IMPLEMENTED;  // without the error class, as in OFA dapl
  }
}

}  // namespace dapl
