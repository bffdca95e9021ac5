// One port of an RDMA device, through a context of our own: its asynchronous events concern one adapter.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "dapl/base/descriptor.h"
#include "openib/verbs/driver.h"
#include "openib/verbs/owned.h"

namespace dapl::verbs {

class Port {
 public:
  // Throws an Error that names the devices or ports that do exist.
  Port(std::string_view device_name, unsigned number);

  // From the words of a dat.conf entry: a device, and a port that defaults to 1.
  explicit Port(std::span<const std::string> parameters);

  // Throws unless the port was active when it was opened.
  void require_active() const;
  // Asks the device. IBV_PORT_NOP if it does not answer.
  ibv_port_state state() const noexcept;
  // For a peer that does not answer: what is wrong with this port, or `cause` if nothing is.
  ErrorText fault_or(const char* cause) const noexcept;

  ibv_context* context() const { return context_.get(); }
  const char* device_name() const { return ibv_get_device_name(context_->device); }
  uint8_t number() const { return number_; }
  // Both as they were when the port was opened.
  const ibv_device_attr& device_attributes() const { return device_attributes_; }
  const ibv_port_attr& attributes() const { return attributes_; }

  // The first line of a file in the port's folder of sysfs; empty if there is none.
  std::string read_file(const std::string& name) const;

  bool is_ethernet() const { return attributes_.link_layer == IBV_LINK_LAYER_ETHERNET; }
  // All of RoCE, and on InfiniBand a virtual function that shares its LID.
  bool needs_route_header() const { return is_ethernet() || (attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0; }
  bool is_iwarp() const { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  const Driver& driver() const { return driver_; }
  // How often an unacknowledged request may be repeated. Soft-RoCE takes 7 to mean for ever.
  uint8_t most_retries() const { return driver_.soft_roce ? 6 : 7; }

  // Takes the device's interrupts in turn, starting where the process number says, so that the ranks of a job
  // do not all interrupt one core. Under the control lock.
  int next_completion_vector() const;

 private:
  ErrorText describe_fault(ibv_port_state state) const noexcept;

  OwnedContext context_;
  BorrowedDescriptor commands_;
  BorrowedDescriptor events_;
  uint8_t number_;
  ibv_device_attr device_attributes_{};
  ibv_port_attr attributes_{};
  Driver driver_;
  OwnedCq siw_padding_;
  mutable unsigned vectors_given_ = 0;
};

// The names of this host's RDMA devices, each after a blank; empty if it has none.
std::string device_names();

constexpr uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }

// The port's active MTU, lowered by DAPL_IB_MTU.
ibv_mtu configured_mtu(const Port& port);

}  // namespace dapl::verbs
