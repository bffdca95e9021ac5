// Routes a context's asynchronous events to the objects that they concern.
#pragma once

#include "dapl/loop/loop.h"
#include "dapl/seam/device.h"
#include "openib/verbs/port.h"

namespace dapl::verbs {

// An event is fetched, reported and acknowledged in one hold of the control lock. Every destroy call holds
// that lock too, so it never has to wait for an acknowledgement.
class AsyncEvents {
 public:
  AsyncEvents(const Port& port, Loop& loop, DeviceEvents& events)
      : port_(port), events_(events), watch_(loop, [this] { read_some(); }) {}

  void start() { watch_.start(port_.context()->async_fd); }
  // Sleeps until there are events, and reports them. False if the device has gone.
  bool await(Clock::duration timeout) noexcept;
  void on_gid_change(std::function<void()> handler) { gid_changed_ = std::move(handler); }

 private:
  void read_some() noexcept;
  void route(const ibv_async_event& event) noexcept;
  void port_changed(const ibv_async_event& event, const char* change) noexcept;

  const Port& port_;
  DeviceEvents& events_;
  std::function<void()> gid_changed_;
  Watch watch_;
};

}  // namespace dapl::verbs
