// A stand-in for an InfiniBand port, which nothing here can emulate. It sits between a provider and
// libibverbs, shows soft-RoCE's port as an InfiniBand one, notes how queue pairs and address handles are
// set up, and turns their LIDs back into the GID that soft-RoCE needs. Link it before libibverbs, or preload
// it.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

namespace stand_in {

inline constexpr uint16_t kPkeys[] = {0xffff, 0x0002, 0x8002, 0x0003};

struct Port {
  bool infiniband = true;  // else it stays RoCE, and only notes are taken
  uint16_t lid = 0x11;
  ibv_mtu mtu = IBV_MTU_4096;
  uint8_t ack_delay = 15;
  bool needs_route_header = false;  // as a virtual function may
  uint16_t first_pkey = kPkeys[0];
  bool reads_gid_table = true;  // else only one GID at a time, as in rdma-core before 32
  bool is_heard = true;         // else its requests are lost, as in a partition that its peer is not in
};

// For the devices opened from now on.
void present(const Port& port);

struct QueuePair {
  uint16_t own_lid;
  uint32_t number;
  ibv_qp_type type;
  ibv_qp_attr attributes;  // the latest value of each that has been set
};

struct Handle {
  uint16_t own_lid;
  ibv_ah_attr route;
};

struct Notes {
  std::vector<QueuePair> queue_pairs;
  std::vector<Handle> handles;
};

// All since the last call.
Notes take_notes();

}  // namespace stand_in
