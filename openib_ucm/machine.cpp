#include "openib_ucm/machine.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "dapl/base/error.h"
#include "dapl/base/settings.h"

namespace dapl::ucm {
namespace {

using handshake::Op;

constexpr int kExpireBatch = 64;
constexpr unsigned kMostDoublings = 9;
constexpr uint32_t kPortMask = 0xffffff;

// What answers `message`, but for the op and who we are.
Message turned_round(const Message& message) {
  return {.sender = {.service = message.sender.service},
          .source_port = message.destination_port,
          .destination_port = message.source_port,
          .sender_id = message.receiver_id,
          .receiver_id = message.sender_id,
          .receiver = message.sender};
}

// A peer sends 0 for an id that it does not know.
bool compatible(uint32_t id, uint32_t other) { return id == 0 || other == 0 || id == other; }

template <class State>
ExchangeOwner::End ending_by_peer(State state) {
  return state == State::Established ? ExchangeOwner::End::Disconnected : ExchangeOwner::End::Withdrawn;
}

}  // namespace

// The rule and the values for a large job are those of OFA dapl, for which sites have tuned their job
// scripts.
Tuning Tuning::from_settings() {
  using std::chrono::milliseconds;
  const uint32_t stated_ranks = setting("DAPL_NETWORK_PROCESS_NUM");
  const uint64_t ranks = stated_ranks != 0
                             ? stated_ranks
                             : uint64_t{setting("DAPL_NETWORK_NODES")} * setting("DAPL_NETWORK_PPN");
  const auto scaled = [large = ranks > setting("DAPL_NETWORK_TRESHOLD")](SettingName name,
                                                                         uint32_t for_large_job) {
    return large ? setting_if_set(name).value_or(for_large_job) : setting(name);
  };
  return {.reply_wait = milliseconds(scaled("DAPL_UCM_REP_TIME", 16000)),
          .ready_wait = milliseconds(scaled("DAPL_UCM_RTU_TIME", 16000)),
          .disconnect_wait = milliseconds(scaled("DAPL_UCM_DREP_TIME", 400)),
          .time_wait = milliseconds(setting("DAPL_UCM_WAIT_TIME")),
          .sends = setting("DAPL_UCM_RETRY"),
          .disconnects = setting("DAPL_UCM_DREQ_RETRY") + 1,
          .memory = 8192,
          .queue_size = scaled("DAPL_UCM_QP_SIZE", 5000)};
}

size_t Machine::KeyHash::operator()(const Key& key) const {
  const uint64_t ports = uint64_t{key.local_port} << 32 | uint64_t{key.remote_port} << 16;
  return hash(key.peer, seed ^ ports ^ (key.active ? 1 : 0));
}

// The first id is random, so that a restarted process is not taken for the one before it.
Machine::Machine(Environment& environment, const Tuning& tuning, AdapterCounters& counters, uint64_t seed)
    : environment_(environment),
      tuning_(tuning),
      counters_(counters),
      random_(mix(seed)),
      last_id_(static_cast<uint32_t>(random_)),
      exchanges_(0, KeyHash{mix(random_)}),
      finished_(tuning.memory, tuning.time_wait) {}

Exchange& Machine::connect(const UdAddress& peer, uint64_t qualifier, const Message& request,
                           ExchangeOwner& owner) {
  for (uint32_t tried = 0; tried < UINT16_MAX; ++tried) {
    const uint32_t id = fresh_id();
    const Key key{peer, static_cast<uint16_t>(id), static_cast<uint16_t>(qualifier), true};
    const auto [place, is_new] = exchanges_.try_emplace(key);
    if (!is_new) continue;
    Exchange& exchange = place->second;
    exchange.key_ = key;
    exchange.owner_ = &owner;
    exchange.message_ = request;
    exchange.message_.sender_id = id;
    exchange.message_.source_port = id & kPortMask;
    exchange.message_.destination_port = qualifier & kPortMask;
    begin_repeating(exchange, State::Requesting);
    return exchange;
  }
  throw Error(failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
              "65535 connections to that qualifier use every port; spread them over several qualifiers");
}

void Machine::confirm(Exchange& exchange) noexcept {
  assert(exchange.state_ == State::Confirming);
  // The owner hears first, so that the peer's data cannot find an endpoint that is still connecting.
  establish(exchange, exchange.message_.data.view());
  send(exchange, Op::ReadyToUse);
  ++counters_[DCNT_IA_CM_RTU_TX];
}

void Machine::accept(Exchange& exchange, const Message& reply) noexcept {
  assert(exchange.state_ == State::Deciding);
  Message& message = exchange.message_;
  message.sender = reply.sender;
  message.proposed_gid = reply.proposed_gid;
  message.reads_in = reply.reads_in;
  message.mtu = reply.mtu;
  message.data = reply.data;
  begin_repeating(exchange, State::Replying);
}

void Machine::assume_established(Exchange& exchange) noexcept {
  if (exchange.state_ != State::Replying) return;
  exchange.state_ = State::Established;
  exchange.unlink();
}

void Machine::reject(Exchange& exchange, handshake::Bytes data) noexcept {
  exchange.owner_ = nullptr;
  exchange.message_.data.assign(data);
  send(exchange, Op::ConsumerReject);
  // Without its data, a repeat of the request can still be given a provider reject.
  if (rejecting_ == tuning_.memory) return forget(exchange);
  ++rejecting_;
  exchange.state_ = State::Rejecting;
  schedule(exchange, tuning_.time_wait);
}

void Machine::release(Exchange& exchange) noexcept {
  exchange.owner_ = nullptr;
  const bool peer_may_be_connected =
      exchange.state_ == State::Replying || exchange.state_ == State::Established;
  if (peer_may_be_connected && !exchange.message_.datagram()) {
    ++counters_[DCNT_IA_CM_DREQ_TX];
    return begin_repeating(exchange, State::Disconnecting);
  }
  exchange.message_.refused_by_listener = !exchange.key_.active;
  if (exchange.state_ != State::Established) send(exchange, Op::ProviderReject);
  forget(exchange);
}

void Machine::receive(const UdAddress& from, const Message& message) noexcept {
  switch (message.op) {
    case Op::Request: return on_request(from, message);
    case Op::Reply: return on_reply(from, message);
    case Op::ReadyToUse:
      if (Exchange* exchange = find(from, message, false); exchange && exchange->state_ == State::Replying) {
        ++counters_[DCNT_IA_CM_RTU_RX];
        return establish(*exchange, {});
      }
      ++counters_[DCNT_IA_CM_ERR_RTU_DUP];
      return;
    case Op::ConsumerReject:
    case Op::ProviderReject:
      if (Exchange* exchange = find_either(from, message)) on_reject(*exchange, message);
      return;
    case Op::DisconnectRequest:
      ++counters_[DCNT_IA_CM_DREP_TX];
      if (Exchange* exchange = find_either(from, message)) return on_disconnect(*exchange);
      ++counters_[DCNT_IA_CM_ERR_DREQ_DUP];
      return answer(from, message, Op::DisconnectReply);
    case Op::DisconnectReply:
      if (Exchange* exchange = find_either(from, message);
          exchange && exchange->state_ == State::Disconnecting) {
        ++counters_[DCNT_IA_CM_DREP_RX];
        return forget(*exchange);
      }
      ++counters_[DCNT_IA_CM_ERR_DREP_DUP];
      return;
  }
}

void Machine::on_request(const UdAddress& from, const Message& request) {
  const Key key = key_of(from, request, false);
  const auto found = exchanges_.find(key);
  if (found != exchanges_.end() && found->second.message_.receiver_id == request.sender_id &&
      found->second.message_.receiver.qpn == request.sender.qpn) {
    return on_repeated_request(found->second);
  }
  if (finished_.contains(fingerprint(key, request.sender_id, request.sender.qpn), environment_.now())) {
    ++counters_[DCNT_IA_CM_ERR_REQ_DUP];
    return answer(from, request, Op::ProviderReject, true);
  }
  // The peer is using the port again, so it has let go of what we still hold.
  if (found != exchanges_.end()) end(found->second, ending_by_peer(found->second.state_));

  try {
    Exchange& exchange = exchanges_[key];
    exchange.key_ = key;
    exchange.state_ = State::Deciding;
    exchange.message_ = turned_round(request);
    exchange.message_.sender_id = fresh_id();
    if (environment_.requested(exchange, request)) return;
    answer(from, request, Op::ProviderReject);
  } catch (const std::exception&) {
    // Memory has run out. The peer will ask again.
  }
  exchanges_.erase(key);
}

void Machine::on_repeated_request(Exchange& exchange) {
  ++counters_[DCNT_IA_CM_ERR_REQ_DUP];
  if (exchange.state_ == State::Replying) send(exchange, Op::Reply);
  if (exchange.state_ == State::Rejecting) send(exchange, Op::ConsumerReject);
}

void Machine::on_reply(const UdAddress& from, const Message& reply) {
  Exchange* exchange = find(from, reply, true);
  if (exchange == nullptr) {
    // A datagram exchange that succeeds leaves nothing behind, so it is the failures that are remembered.
    const uint64_t request = fingerprint(key_of(from, reply, true), reply.receiver_id, 0);
    const bool succeeded = reply.datagram() && !finished_.contains(request, environment_.now());
    return answer(from, reply, succeeded ? Op::ReadyToUse : Op::ProviderReject);
  }
  if (exchange->state_ != State::Requesting) {
    ++counters_[DCNT_IA_CM_ERR_REP_DUP];
    if (exchange->state_ != State::Confirming) send(*exchange, Op::ReadyToUse);
    return;
  }
  exchange->state_ = State::Confirming;
  exchange->unlink();
  exchange->message_.receiver_id = reply.sender_id;
  exchange->message_.receiver = reply.sender;
  exchange->message_.data = reply.data;
  exchange->owner_->replied(reply);
}

void Machine::on_reject(Exchange& exchange, const Message& reject) {
  const State state = exchange.state_;
  if (state == State::Deciding || state == State::Replying)
    return end(exchange, ExchangeOwner::End::Withdrawn);
  // Later, it can only answer a stale copy of the request.
  if (state != State::Requesting) return;
  ExchangeOwner& owner = *exchange.owner_;
  forget(exchange);
  owner.rejected(reject);
}

void Machine::on_disconnect(Exchange& exchange) {
  ++counters_[DCNT_IA_CM_DREQ_RX];
  send(exchange, Op::DisconnectReply);
  // Only a peer that has been connected disconnects from the active side: its last message was lost.
  if (exchange.state_ == State::Replying) establish(exchange, {});
  end(exchange, ending_by_peer(exchange.state_));
}

void Machine::expire() noexcept {
  const TimePoint now = environment_.now();
  for (int i = 0; i < kExpireBatch && !timed_.empty() && timed_.begin()->due_ <= now; ++i) {
    Exchange& exchange = *timed_.begin();
    exchange.unlink();
    on_timeout(exchange);
  }
  if (!timed_.empty()) environment_.wake_at(timed_.begin()->due_);
}

void Machine::repeat_disconnects() noexcept {
  for (Exchange& exchange : timed_) {
    if (exchange.state_ == State::Disconnecting) send(exchange, Op::DisconnectRequest);
  }
}

struct Machine::Repetition {
  Op op;
  Duration first_wait;
  uint32_t sends;
  size_t retry_counter;
};

Machine::Repetition Machine::repetition(State state) const {
  if (state == State::Requesting)
    return {Op::Request, tuning_.reply_wait, tuning_.sends, DCNT_IA_CM_ERR_REQ_RETRY};
  if (state == State::Replying)
    return {Op::Reply, tuning_.ready_wait, tuning_.sends, DCNT_IA_CM_ERR_REP_RETRY};
  return {Op::DisconnectRequest, tuning_.disconnect_wait, tuning_.disconnects, DCNT_IA_CM_ERR_DREQ_RETRY};
}

void Machine::on_timeout(Exchange& exchange) {
  if (exchange.state_ == State::Rejecting) return forget(exchange);
  const Repetition rule = repetition(exchange.state_);
  if (exchange.sends_ < rule.sends) {
    ++counters_[rule.retry_counter];
    return repeat(exchange);
  }
  if (exchange.state_ == State::Disconnecting) return forget(exchange);
  ExchangeOwner& owner = *exchange.owner_;
  release(exchange);
  owner.ended(ExchangeOwner::End::Unanswered);
}

Machine::Key Machine::key_of(const UdAddress& from, const Message& message, bool active) {
  return {from, static_cast<uint16_t>(message.destination_port), static_cast<uint16_t>(message.source_port),
          active};
}

Exchange* Machine::find(const UdAddress& from, const Message& message, bool active) {
  const auto found = exchanges_.find(key_of(from, message, active));
  if (found == exchanges_.end()) return nullptr;
  const Message& ours = found->second.message_;
  const bool same =
      compatible(ours.sender_id, message.receiver_id) && compatible(ours.receiver_id, message.sender_id);
  return same ? &found->second : nullptr;
}

// The passive side first: it always knows both ids.
Exchange* Machine::find_either(const UdAddress& from, const Message& message) {
  Exchange* passive = find(from, message, false);
  return passive != nullptr ? passive : find(from, message, true);
}

// OFA dapl counts its ids from 1 in every process; the queue pair helps to tell its requests apart.
uint64_t Machine::fingerprint(const Key& key, uint32_t requester_id, uint32_t requester_qpn) const {
  return mix(exchanges_.hash_function()(key) ^ (uint64_t{requester_id} << 32 | requester_qpn));
}

// Its low half is a port, which must not be 0.
uint32_t Machine::fresh_id() {
  if (static_cast<uint16_t>(++last_id_) == 0) ++last_id_;
  return last_id_;
}

void Machine::establish(Exchange& exchange, handshake::Bytes data) {
  exchange.state_ = State::Established;
  exchange.unlink();
  exchange.owner_->established(data);
}

void Machine::end(Exchange& exchange, ExchangeOwner::End end) {
  ExchangeOwner* owner = exchange.owner_;
  forget(exchange);
  if (owner != nullptr) owner->ended(end);
}

void Machine::forget(Exchange& exchange) {
  const Key key = exchange.key_;
  const Message& message = exchange.message_;
  if (!key.active) {
    finished_.insert(fingerprint(key, message.receiver_id, message.receiver.qpn), environment_.now());
  } else if (message.datagram() && exchange.state_ != State::Established) {
    finished_.insert(fingerprint(key, message.sender_id, 0), environment_.now());
  }
  if (exchange.state_ == State::Rejecting) --rejecting_;
  exchanges_.erase(key);
}

void Machine::send(Exchange& exchange, Op op) {
  Message& message = exchange.message_;
  message.op = op;
  // OFA dapl looks for a duplicate only when this is not 0.
  message.repeats = op == Op::Request || op == Op::Reply ? exchange.sends_ - 1 : 0;
  environment_.send(exchange.key_.peer, message);
}

void Machine::answer(const UdAddress& to, const Message& message, Op op, bool refused_by_listener) {
  Message answer = turned_round(message);
  answer.refused_by_listener = refused_by_listener;
  answer.op = op;
  environment_.send(to, answer);
}

void Machine::begin_repeating(Exchange& exchange, State state) {
  exchange.state_ = state;
  exchange.sends_ = 0;
  repeat(exchange);
}

// Waits are spread by a quarter either way, so that peers that lost a burst together do not repeat it.
void Machine::repeat(Exchange& exchange) {
  const Repetition rule = repetition(exchange.state_);
  const Duration wait = rule.first_wait * (1 << std::min<unsigned>(exchange.sends_++, kMostDoublings));
  send(exchange, rule.op);
  const auto spread = static_cast<Duration::rep>(mix(++random_) % 512);
  schedule(exchange, wait * (768 + spread) / 1024);
}

void Machine::schedule(Exchange& exchange, Duration delay) {
  exchange.unlink();
  exchange.due_ = environment_.now() + delay;
  timed_.insert(exchange);
  environment_.wake_at(exchange.due_);
}

}  // namespace dapl::ucm
