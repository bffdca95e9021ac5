#include "openib_scm/connection.h"

#include <cerrno>

#include "dapl/base/log.h"
#include "dapl/net/network_fault.h"

namespace dapl::scm {

SocketConnection::SocketConnection(const ManagerState& manager)
    : FabricConnection(manager.loop, manager.fabric),
      manager_(manager),
      socket_(manager.loop, [this] { established_ ? on_established_socket() : on_socket(); }),
      timer_(manager.loop, [this] { on_timer(); }) {}

SocketConnection::~SocketConnection() {
  if (established_ && socket_.descriptor() && socket_.send(kDisconnectWord) == 0)
    ++manager_.counters[DCNT_IA_CM_DREQ_TX];
}

void SocketConnection::establish(PrivateData data, uint32_t confirmation) noexcept {
  assert(!established_);
  established_ = true;
  timer_.stop();
  log(Log::State, "socket CM connection from port %u to port %u: established", local_port(), remote_port());
  local_->events.established(data);
  const int error = confirmation != 0 ? socket_.send(confirmation) : 0;
  // If the peer has gone already, the socket says so next.
  if (error != 0 && error != EPIPE && error != ECONNRESET)
    return fail(Ending::Broken, system_error("send", error).what());
  if (local_->datagram) close();
}

void SocketConnection::fail(Ending ending, const char* cause) noexcept {
  close();
  report_end(ending, cause);
}

void SocketConnection::close() noexcept {
  timer_.stop();
  socket_.close();
}

bool SocketConnection::host_is_lost() const noexcept {
  const int error = socket_.error();
  return error != 0 && error != ECONNRESET && error != EPIPE;
}

ErrorText SocketConnection::describe_loss() const noexcept {
  return connection_fault(socket_.error(), manager_.interface.address(), manager_.silence_limit);
}

// As in OFA dapl, any input ends the connection.
void SocketConnection::on_established_socket() noexcept {
  uint32_t word = 0;
  const MessageSocket::Input input = socket_.receive(word);
  if (input == MessageSocket::Input::Waiting && !socket_.interrupted()) return;
  if (input == MessageSocket::Input::Complete) ++manager_.counters[DCNT_IA_CM_DREQ_RX];
  if (host_is_lost()) return fail(Ending::Broken, describe_loss().data());
  if (input == MessageSocket::Input::Closed)
    return fail(Ending::Vanished, "the peer has gone without a disconnect");
  fail(Ending::Disconnected, "the peer disconnected");
}

}  // namespace dapl::scm
