// The calls that take triplets: posts, binds and synchronisation.
#include <algorithm>

#include "dat/lmr_by_key.h"
#include "dat1/translation.h"

namespace dat12 {
namespace {

constexpr DAT_RETURN kTooLong = dat::error(DAT_LENGTH_ERROR);

// False if the segment is too long.
bool narrow(const DAT_LMR_TRIPLET& from, ::DAT_LMR_TRIPLET& to) {
  to = {from.virtual_address, static_cast<DAT_SEG_LENGTH>(from.segment_length), from.lmr_context};
  return fits_segment(from.segment_length);
}

template <auto& Post, class... Rest>
[[gnu::noinline]] DAT_RETURN post_list(DAT_HANDLE queue, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
                                       Rest... rest) {
  if (count > kMaxSegments) return status_to_12(dat::bad_argument(DAT_INVALID_ARG2));
  ::DAT_LMR_TRIPLET list[kMaxSegments];
  for (DAT_COUNT i = 0; segments && i < count; ++i)
    if (!narrow(segments[i], list[i])) return kTooLong;
  return status_to_12(Post(queue, count, segments ? list : nullptr, rest...));
}

// Providers leave the list to its owner when the post returns (DAT_IOV_CONSUMER), so the stack can hold it.
// Nearly every post has one segment, and is spared the large frame.
template <auto& Post, class... Rest>
DAT_RETURN post(DAT_HANDLE queue, DAT_COUNT count, const DAT_LMR_TRIPLET* segments, Rest... rest) {
  if (count != 1 || !segments) return post_list<Post>(queue, count, segments, rest...);
  ::DAT_LMR_TRIPLET segment;
  return narrow(*segments, segment) ? status_to_12(Post(queue, 1, &segment, rest...)) : kTooLong;
}

// The local segments alone say how much moves. Consumers leave the remote length unset, or give that of a
// whole region, so a large one is no error.
template <auto& Post>
DAT_RETURN post_rdma(DAT_EP_HANDLE ep, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
                     DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  if (!remote) return post_list<Post>(ep, count, segments, cookie, nullptr, flags);
  const ::DAT_RMR_TRIPLET target{
      remote->target_address,
      static_cast<DAT_SEG_LENGTH>(std::min<DAT_VLEN>(remote->segment_length, UINT32_MAX)),
      remote->rmr_context};
  return post<Post>(ep, count, segments, cookie, &target, flags);
}

template <auto& Sync>
DAT_RETURN sync_each(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  if (count == 0 || !segments) return status_to_12(Sync(ia, nullptr, count));
  for (DAT_VLEN i = 0; i < count; ++i) {
    ::DAT_LMR_TRIPLET segment;
    if (!narrow(segments[i], segment)) return kTooLong;
    if (const DAT_RETURN status = Sync(ia, &segment, 1)) return status_to_12(status);
  }
  return DAT_SUCCESS;
}

}  // namespace

TRANSLATED(dat_ep_post_recv, DAT_EP_HANDLE ep, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post<v20::dat_ep_post_recv>(ep, count, segments, cookie, flags);
}

TRANSLATED(dat_ep_post_send, DAT_EP_HANDLE ep, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post<v20::dat_ep_post_send>(ep, count, segments, cookie, flags);
}

TRANSLATED(dat_ep_post_rdma_write, DAT_EP_HANDLE ep, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
           DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<v20::dat_ep_post_rdma_write>(ep, count, segments, cookie, remote, flags);
}

TRANSLATED(dat_ep_post_rdma_read, DAT_EP_HANDLE ep, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
           DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<v20::dat_ep_post_rdma_read>(ep, count, segments, cookie, remote, flags);
}

TRANSLATED(dat_srq_post_recv, DAT_SRQ_HANDLE srq, DAT_COUNT count, const DAT_LMR_TRIPLET* segments,
           DAT_DTO_COOKIE cookie) {
  return post<v20::dat_srq_post_recv>(srq, count, segments, cookie);
}

TRANSLATED(dat_lmr_sync_rdma_read, DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return sync_each<v20::dat_lmr_sync_rdma_read>(ia, segments, count);
}

TRANSLATED(dat_lmr_sync_rdma_write, DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return sync_each<v20::dat_lmr_sync_rdma_write>(ia, segments, count);
}

TRANSLATED(dat_rmr_bind, DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
           DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
           DAT_RMR_CONTEXT* rmr_context) {
  ::DAT_LMR_TRIPLET segment{};
  if (range && !narrow(*range, segment)) return kTooLong;
  const DAT_RETURN status = v20::dat_rmr_bind(rmr, dat::lmr_named_by_key(), range ? &segment : nullptr,
                                              privileges, DAT_VA_TYPE_VA, ep, cookie, flags, rmr_context);
  if (status == dat::bad_handle(DAT_INVALID_HANDLE_LMR))
    return status_to_12(dat::bad_argument(DAT_INVALID_ARG2));
  return status_to_12(status, {2, 5});
}

}  // namespace dat12
