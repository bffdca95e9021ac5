#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "openib/handshake/fabric.h"
#include "openib/handshake/neighbour_search.h"

namespace dapl::handshake {

// What a connection of socket CM and one of UD CM have in common: getting our queue pair ready for its peer.
// Guarded by the control lock.
class FabricConnection : public virtual Connection {
 public:
  DatagramPeer take_datagram_peer() override { return std::move(datagram_peer_); }
  std::string stage() const final;

 protected:
  FabricConnection(Loop& loop, const Fabric& fabric) : loop_(loop), fabric_(fabric) {}

  // Runs `next`, at once if it can, when verbs calls can name the path without blocking. Calls fail()
  // instead if that time does not come, or if `next` throws.
  void when_reachable(const Path& path, std::function<void()> next) noexcept;

  // Takes the queue pair to RTS, or makes the address handle for a datagram peer; then calls ready() or
  // fail().
  void make_ready(const Terms& terms) noexcept;
  virtual void ready() noexcept = 0;

  // Stops the handshake, and calls report_end().
  virtual void fail(Ending ending, const char* cause) noexcept = 0;
  // For stage().
  virtual std::string awaited() const = 0;

  // Nobody is told of the end of a request until it is accepted.
  void report_end(Ending ending, const char* cause, PrivateData data = {}) noexcept;
  // Ends an attempt that the peer's consumer, or its listener, has rejected.
  void report_reject(const Message& reject) noexcept;

  Loop& loop_;
  const Fabric& fabric_;
  std::optional<LocalEnd> local_;  // from the connect or the accept
  Terms terms_{};

 private:
  void proceed(Reach reach, const Path& path, const std::function<void()>& next) noexcept;

  std::unique_ptr<NeighbourSearch> search_;
  DatagramPeer datagram_peer_;
};

inline constexpr const char* kRequesterGone =
    "the requester gave up before the request was accepted; accept sooner, or lengthen its timeout";

// Logs a message that cannot be used. A stranger could fill the log, so only the first is a warning.
void log_bad_message(ParseResult result, const Message& message, const char* sender, bool& warned) noexcept;

}  // namespace dapl::handshake
