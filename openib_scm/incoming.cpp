#include "openib_scm/incoming.h"

#include <algorithm>

namespace dapl::scm {

using handshake::Message;
using handshake::Op;

Incoming::Incoming(const Site& site, Descriptor socket, const sockaddr_in& local_address,
                   Reception& reception)
    : Connection(site), reception_(reception) {
  link_.attach(std::move(socket));
  link_.watch(Watch::Interest::Read);
  local_address_ = local_address;
  peer_ = link_.peer_address();
}

Incoming::~Incoming() { refuse(Op::ProviderReject, {}); }

void Incoming::read_request() noexcept {
  Message request;
  const Link::Input input = link_.receive(request);
  if (input == Link::Input::Waiting) return;
  if (input != Link::Input::Complete || request.op != Op::Request) {
    return reception_.turned_away(*this, link_.verdict(), request);
  }
  state_ = State::Deciding;
  version_ = std::min(request.version, handshake::kVersion);
  terms_ = fabric_.agree(request);
  reception_.arrived(*this, request);
}

void Incoming::accept(const LocalEnd& local, PrivateData data) {
  local_.emplace(local);
  if (!link_.socket()) return report_end(Ending::Disconnected, handshake::kRequesterGone);
  data_.assign(data);
  make_ready(terms_);
}

void Incoming::reject(PrivateData data) noexcept { refuse(Op::ConsumerReject, data); }

void Incoming::refuse(Op op, PrivateData data) noexcept {
  if (state_ != State::Deciding || !link_.socket()) return;
  Message reject{.version = version_, .op = op, .socket_address = local_address_};
  // OFA dapl picks the requester's event by it.
  reject.sender.service = terms_.datagram ? handshake::Service::Datagram : handshake::Service::Connected;
  reject.data.assign(data);
  link_.send(reject);
  close();
}

void Incoming::ready() noexcept {
  Message reply = fabric_.reply(*local_, terms_, data_.view());
  reply.version = version_;
  reply.socket_address = local_address_;
  // Failing while still deciding sends a reject. After a bare close the requester would ask again.
  if (link_.send(reply) != 0) return fail(Ending::Disconnected, handshake::kRequesterGone);
  state_ = State::Replied;
  timer_.start(site_.handshake_time);
}

void Incoming::fail(Ending ending, const char* cause) noexcept {
  refuse(Op::ProviderReject, {});
  Connection::fail(ending, cause);
}

void Incoming::on_socket() noexcept {
  if (state_ == State::Reading) return read_request();
  uint32_t word = 0;
  const Link::Input input = link_.receive(word);
  if (state_ == State::Replied && input == Link::Input::Complete &&
      static_cast<Op>(word & 0xffff) == Op::ReadyToUse) {
    ++site_.counters[DCNT_IA_CM_RTU_RX];
    return establish({});
  }
  const bool out_of_turn = state_ == State::Deciding && link_.interrupted();
  if (input != Link::Input::Waiting || out_of_turn) fail(Ending::Disconnected, handshake::kRequesterGone);
}

void Incoming::on_timer() noexcept {
  fail(Ending::Unreachable,
       "the requester did not confirm in time; check that it still runs, or raise "
       "DAPL_SCM_HANDSHAKE_TIME_MS");
}

}  // namespace dapl::scm
