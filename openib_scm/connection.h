// What both sides of a socket CM connection do alike. The socket stays open, so that its end tells of the
// peer's.
#pragma once

#include <chrono>

#include "openib/handshake/handshake.h"
#include "openib_scm/link.h"

namespace dapl::scm {

// What an adapter's connections share. It outlives them.
struct Site {
  Loop& loop;
  const handshake::Fabric& fabric;
  AdapterCounters& counters;
  std::chrono::milliseconds handshake_time;
  std::chrono::seconds silence_limit;  // 0: none

  // Makes a socket, and those it accepts, notice a lost host.
  void keep_alive(const Descriptor& socket) const;
};

class Connection : public handshake::Handshake {
 public:
  ~Connection() override;

  uint16_t local_port() const noexcept override { return ntohs(local_address_.sin_port); }
  uint16_t remote_port() const noexcept override { return peer_.port(); }

 protected:
  explicit Connection(const Site& site);

  // Until the connection is established.
  virtual void on_socket() noexcept = 0;
  virtual void on_timer() noexcept = 0;

  void establish(PrivateData data) noexcept;
  void fail(Ending ending, const char* cause) noexcept override;
  void close() noexcept;

  const Site& site_;
  Link link_;
  Timer timer_;
  sockaddr_in local_address_{};
  Address peer_;

 private:
  void on_established_socket() noexcept;

  bool established_ = false;
};

}  // namespace dapl::scm
