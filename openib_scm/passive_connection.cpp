#include "openib_scm/passive_connection.h"

#include <algorithm>

#include "dapl/net/network_fault.h"

namespace dapl::scm {

using handshake::Message;
using handshake::Op;

PassiveConnection::PassiveConnection(const ManagerState& manager, Descriptor socket,
                                     const sockaddr_in& local_address, RequestEvents& listener)
    : SocketConnection(manager), listener_(listener) {
  socket_.attach(std::move(socket));
  socket_.watch(Watch::Interest::Read);
  local_address_ = local_address;
  peer_ = socket_.peer_address();
}

PassiveConnection::~PassiveConnection() { refuse(Op::ProviderReject, {}); }

void PassiveConnection::read_request() noexcept {
  Message request;
  const MessageSocket::Input input = socket_.receive(request);
  if (input == MessageSocket::Input::Waiting) return;
  if (input != MessageSocket::Input::Complete || request.op != Op::Request) {
    return listener_.turned_away(*this, socket_.parse_result(), request);
  }
  state_ = State::Deciding;
  version_ = std::min(request.version, handshake::kVersion);
  terms_ = fabric_.agree_to_request(request);
  listener_.arrived(*this, request);
}

void PassiveConnection::accept(const LocalEnd& local, PrivateData data) {
  local_.emplace(local);
  if (!socket_.descriptor()) return requester_gone();
  data_.assign(data);
  make_ready(terms_);
}

void PassiveConnection::reject(PrivateData data) noexcept { refuse(Op::ConsumerReject, data); }

void PassiveConnection::refuse(Op op, PrivateData data) noexcept {
  if (state_ != State::Deciding || !socket_.descriptor()) return;
  Message reject{.version = version_, .op = op, .socket_address = local_address_};
  // OFA dapl picks the requester's event by it.
  reject.sender.service = terms_.datagram ? handshake::Service::Datagram : handshake::Service::Connected;
  reject.data.assign(data);
  socket_.send(reject);
  close();
}

void PassiveConnection::ready() noexcept {
  Message reply = fabric_.reply(*local_, terms_, data_.view());
  reply.version = version_;
  reply.socket_address = local_address_;
  // Failing while still deciding sends a reject. After a bare close the requester would ask again.
  if (socket_.send(reply) != 0) return requester_gone();
  state_ = State::Replied;
  timer_.start(manager_.handshake_time);
}

void PassiveConnection::fail(Ending ending, const char* cause) noexcept {
  refuse(Op::ProviderReject, {});
  SocketConnection::fail(ending, cause);
}

void PassiveConnection::on_socket() noexcept {
  if (state_ == State::Reading) return read_request();
  uint32_t word = 0;
  const MessageSocket::Input input = socket_.receive(word);
  if (state_ == State::Replied && input == MessageSocket::Input::Complete &&
      static_cast<Op>(word & 0xffff) == Op::ReadyToUse) {
    ++manager_.counters[DCNT_IA_CM_RTU_RX];
    return establish({});
  }
  const bool out_of_turn = state_ == State::Deciding && socket_.interrupted();
  if (input != MessageSocket::Input::Waiting || out_of_turn) requester_gone();
}

void PassiveConnection::requester_gone() noexcept {
  if (host_is_lost()) return fail(Ending::Unreachable, describe_loss().data());
  fail(Ending::Disconnected, handshake::kRequesterGone);
}

void PassiveConnection::on_timer() noexcept {
  const ErrorText unconfirmed = formatted(
      "the requester did not confirm within %g s; it is stopped or cut off, or needs a longer "
      "DAPL_SCM_HANDSHAKE_TIME_MS",
      std::chrono::duration<double>(manager_.handshake_time).count());
  const ErrorText link = link_fault(manager_.interface.address());
  fail(Ending::Unreachable, (link[0] != '\0' ? link : unconfirmed).data());
}

}  // namespace dapl::scm
