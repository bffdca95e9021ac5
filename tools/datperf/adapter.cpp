#include "tools/datperf/adapter.h"

#include <dat2/dat_ib_extensions.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "tools/datperf/error.h"

namespace datperf {
namespace {

constexpr DAT_COUNT kAsyncEvents = 8;
constexpr DAT_COUNT kReadsInFlight = 16;

}  // namespace

Adapter::Adapter(std::string name, size_t buffer_size, bool atomics) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  check(dat_ia_open(name.data(), kAsyncEvents, &async_evd, &ia),
        fmt::format("cannot open {} (datinfo tells why)", name).c_str());
  ia_.reset(ia);
  check(dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &attributes_, 0, nullptr), "dat_ia_query");
  check(dat_pz_create(ia, &zone_), "dat_pz_create");
  register_buffer(buffer_size, atomics);
}

void Adapter::register_buffer(size_t size, bool atomics) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, size) != 0) {
    throw std::runtime_error(fmt::format("cannot allocate {} bytes", size));
  }
  buffer_.reset(static_cast<uint8_t*>(memory));
  std::memset(memory, 0xA5, size);  // Untouched pages would all be the kernel's one page of zeros.

  const auto privileges = static_cast<DAT_MEM_PRIV_FLAGS>(
      uint32_t{DAT_MEM_PRIV_ALL_FLAG} | (atomics ? uint32_t{DAT_IB_MEM_PRIV_REMOTE_ATOMIC} : 0));
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  check(dat_lmr_create(ia_.get(), DAT_MEM_TYPE_VIRTUAL, DAT_REGION_DESCRIPTION{.for_va = memory}, size, zone_,
                       privileges, DAT_VA_TYPE_VA, &lmr, &local_key_, &remote_key_, nullptr, nullptr),
        fmt::format("cannot register {} bytes{}", size, atomics ? " for atomic operations" : "").c_str());
}

DAT_EVD_HANDLE Adapter::create_evd(uint64_t length, DAT_EVD_FLAGS flags) const {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  check(dat_evd_create(ia_.get(), static_cast<DAT_COUNT>(length), DAT_HANDLE_NULL, flags, &evd),
        "dat_evd_create");
  return evd;
}

DAT_CONN_QUAL Adapter::listen(DAT_EVD_HANDLE requests) const {
  DAT_CONN_QUAL qualifier = 0;
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  check(dat_psp_create_any(ia_.get(), &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp),
        "dat_psp_create_any");
  return qualifier;
}

DAT_EP_HANDLE Adapter::create_endpoint(DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests,
                                       DAT_EVD_HANDLE connections, uint64_t receive_depth,
                                       uint64_t request_depth) const {
  const DAT_EP_ATTR wanted{
      .service_type = DAT_SERVICE_TYPE_RC,
      .max_message_size = attributes_.max_message_size,
      .max_rdma_size = attributes_.max_rdma_size,
      .max_recv_dtos = static_cast<DAT_COUNT>(receive_depth),
      .max_request_dtos = static_cast<DAT_COUNT>(request_depth),
      .max_recv_iov = 1,
      .max_request_iov = 1,
      .max_rdma_read_in = std::min(kReadsInFlight, attributes_.max_rdma_read_per_ep_in),
      .max_rdma_read_out = std::min(kReadsInFlight, attributes_.max_rdma_read_per_ep_out),
      .max_rdma_read_iov = 1,
      .max_rdma_write_iov = 1,
  };
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  check(dat_ep_create(ia_.get(), zone_, receives, requests, connections, &wanted, &ep), "dat_ep_create");
  return ep;
}

}  // namespace datperf
