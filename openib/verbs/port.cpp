#include "openib/verbs/port.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "dapl/base/descriptor.h"
#include "dapl/base/settings.h"
#include "dapl/base/write_signals.h"
#include "openib/verbs/fork_protection.h"

namespace dapl::verbs {
namespace {

constexpr DAT_RETURN kNotFound = failure(DAT_PROVIDER_NOT_FOUND, DAT_RESOURCE_DEVICE);

constexpr size_t kDescriptorsToList = 3;

// libibverbs prints its warnings here, and standard error may be a pipe that nobody reads.
ibv_device** list_devices(int& count) {
  const NoWriteSignals no_signals;
  return ibv_get_device_list(&count);
}

class DeviceList {
 public:
  DeviceList() : list_(list_devices(count_), ibv_free_device_list) {
    if (!list_) count_ = 0;
    // Any other failure means a kernel without RDMA, or none that we may use.
    if (!list_ && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
      throw system_error("ibv_get_device_list", errno);
    // libibverbs also finds nothing when it has no descriptors to look with. Taking them ourselves says so.
    if (count_ == 0) [[maybe_unused]]
      const std::array<EventFd, kDescriptorsToList> spare;
  }

  ibv_device** begin() const { return list_.get(); }
  ibv_device** end() const { return list_.get() + count_; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

OwnedContext open_context(std::string_view name) {
  prepare_for_forks();
  for (ibv_device* device : DeviceList()) {
    if (name == ibv_get_device_name(device)) return {ibv_open_device(device), "ibv_open_device"};
  }
  const std::string wanted(name);
  const std::string present = device_names();
  if (present.empty()) {
    throw Error(kNotFound, "this host has no RDMA device, so no \"%s\"; load its driver, or use ofa-v2-soft",
                wanted.c_str());
  }
  throw Error(kNotFound, "this host has no RDMA device \"%s\"; name one of these in dat.conf:%s",
              wanted.c_str(), present.c_str());
}

unsigned port_number(std::span<const std::string> parameters) {
  if (parameters.size() < 2) return 1;
  const std::string& word = parameters[1];
  unsigned number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size()) {
    throw Error(failure(DAT_INVALID_PARAMETER), "\"%s\" is not a port number; write \"%s 1\" in dat.conf",
                word.c_str(), parameters[0].c_str());
  }
  return number;
}

}  // namespace

Port::Port(std::string_view device_name, unsigned number)
    : context_(open_context(device_name)),
      commands_(context_->cmd_fd),
      events_(context_->async_fd),
      number_(static_cast<uint8_t>(number)) {
  check(ibv_query_device(context(), &device_attributes_), "ibv_query_device");
  if (number < 1 || number > device_attributes_.phys_port_cnt) {
    throw Error(kNotFound, "%s has no port %u; name one from 1 to %u in dat.conf", this->device_name(),
                number, device_attributes_.phys_port_cnt);
  }
  check(ibv_query_port(context(), number_, &attributes_), "ibv_query_port");
  driver_ = Driver::of(device_attributes_.vendor_id, is_ethernet());
  // siw's library takes the mapping offset 0x90000 to mean failure, so the queue that happens to start there
  // cannot be made. A first queue of 1 MiB covers that offset.
  if (driver_.soft_iwarp)
    siw_padding_ = {ibv_create_cq(context(), 1 << 15, nullptr, nullptr, 0), "ibv_create_cq"};
}

Port::Port(std::span<const std::string> parameters) : Port(parameters.front(), port_number(parameters)) {}

void Port::require_active() const {
  if (attributes_.state == IBV_PORT_ACTIVE) return;
  throw Error(failure(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE), "%s",
              describe_fault(attributes_.state).data());
}

ibv_port_state Port::state() const noexcept {
  ibv_port_attr now{};
  return ibv_query_port(context(), number_, &now) == 0 ? now.state : IBV_PORT_NOP;
}

ErrorText Port::fault_or(const char* cause) const noexcept {
  const ibv_port_state now = state();
  return now == IBV_PORT_ACTIVE || now == IBV_PORT_NOP ? formatted("%s", cause) : describe_fault(now);
}

ErrorText Port::describe_fault(ibv_port_state state) const noexcept {
  return formatted("port %u of %s on this host is %s; %s", number_, device_name(), ibv_port_state_str(state),
                   is_ethernet() ? "bring its interface up and check the cable"
                                 : "check the cable, and that a subnet manager is running");
}

std::string Port::read_file(const std::string& name) const {
  const std::string path = context_->device->ibdev_path + ("/ports/" + std::to_string(number_)) + '/' + name;
  const int result = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (result < 0) return {};
  const Descriptor file(result, "open");
  std::array<char, 64> bytes{};
  const std::string_view text(bytes.data(),
                              std::max<ssize_t>(read(file.get(), bytes.data(), bytes.size()), 0));
  return std::string(text.substr(0, text.find('\n')));
}

int Port::next_completion_vector() const {
  return static_cast<int>((getpid() + vectors_given_++) % std::max(context_->num_comp_vectors, 1));
}

std::string device_names() {
  std::string names;
  for (ibv_device* device : DeviceList()) names.append(" ").append(ibv_get_device_name(device));
  return names;
}

ibv_mtu configured_mtu(const Port& port) {
  const uint32_t bound = setting("DAPL_IB_MTU");
  ibv_mtu mtu = port.attributes().active_mtu;
  while (mtu_bytes(mtu) > bound) mtu = static_cast<ibv_mtu>(mtu - 1);
  return mtu;
}

}  // namespace dapl::verbs
