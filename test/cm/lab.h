// What the tests that run in a guest share.
#pragma once

#include <cstdlib>
#include <string>

#include "test/cm/stand_in.h"
#include "test/support/adapter_test.h"
#include "test/support/scoped_variable.h"

namespace support {

inline void shell(const std::string& command, Where where = Where()) {
  if (std::system(command.c_str()) != 0) fail(command + " failed", where);
}

inline constexpr stand_in::Port kRoce{.infiniband = false};

inline Host open_on(const std::string& adapter, const stand_in::Port& port = kRoce) {
  stand_in::present(port);
  return Host(adapter);
}

inline DAT_RETURN try_open(std::string adapter) {
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  const DAT_RETURN result = dat_ia_open(adapter.data(), 8, &async_evd, &ia);
  return result == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) : result;
}

inline DAT_EP_ATTR with_reads(const Host& host, DAT_COUNT in, DAT_COUNT out) {
  DAT_EP_ATTR attributes = endpoint_attributes(host.ia);
  attributes.max_rdma_read_in = in;
  attributes.max_rdma_read_out = out;
  return attributes;
}

inline DAT_EP_ATTR for_datagrams(const Host& host) {
  DAT_EP_ATTR attributes = datagram_attributes(host.ia);
  attributes.max_message_size = 256;
  return attributes;
}

// The queue pairs that have been taken to RTR since the notes were last taken.
inline std::vector<stand_in::QueuePair> connected_queue_pairs(
    const stand_in::Notes& notes = stand_in::take_notes()) {
  std::vector<stand_in::QueuePair> connected = notes.queue_pairs;
  std::erase_if(connected,
                [](const stand_in::QueuePair& noted) { return noted.attributes.dest_qp_num == 0; });
  return connected;
}

inline std::string destination_of(const ibv_ah_attr& route) {
  return {reinterpret_cast<const char*>(route.grh.dgid.raw), sizeof route.grh.dgid.raw};
}

// A guest's GIDs at index 0 and 1.
inline constexpr const char* kLinkLocalGid = "fe80::ff:fe00:1";
inline constexpr const char* kIpv4Gid = "::ffff:198.18.0.1";

}  // namespace support
