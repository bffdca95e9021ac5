#include "test/reliability/checked_end.h"

#include <gtest/gtest.h>

#include "test/reliability/setup.h"
#include "test/support/names.h"

namespace reliability {
namespace {

using support::cookie;
using support::describe_event;
using support::describe_result;

constexpr unsigned kConstantPattern = 0;
constexpr size_t kSlotCount = 10;

// On the host, enough to wrap a ring and to fill a socket's buffer.
size_t largest_transfer() { return in_lab() ? 8 << 10 : 256 << 10; }

void expect_success(DAT_RETURN result) { EXPECT_EQ(result, DAT_SUCCESS) << describe_result(result); }

}  // namespace

CheckedEnd::CheckedEnd(const support::Host& host, unsigned seed, DAT_CNO_HANDLE cno)
    : seed_(seed),
      largest_(largest_transfer()),
      side_(host, {.buffer_size = kSlotCount * largest_, .depth = kDepth, .evd_length = 16, .cno = cno}) {
  static_assert(kSlotCount == 2 + 2 * kDepth);
  side_.buffer.fill(kConstantPattern, 0, largest_);
}

const support::Evd& CheckedEnd::evd(Stream stream) const {
  if (stream == Stream::Connection) return side_.connection;
  return stream == Stream::Receives ? side_.receives : side_.requests;
}

std::string CheckedEnd::text() const {
  const auto counts = [](const Queue& queue) {
    return std::to_string(queue.completed) + " of " + std::to_string(queue.posted);
  };
  return "phase " + std::to_string(static_cast<int>(phase())) + ", " + counts(requests_) + " requests and " +
         counts(receives_) + " receives completed";
}

// Short and long ones are equally common.
size_t CheckedEnd::length_of(uint64_t number) const {
  const uint64_t hash = (seed_ + number + 1) * 0x9e3779b97f4a7c15 >> 24;
  return 1 + (hash >> 8) % std::max<size_t>(largest_ >> hash % 16, 8);
}

// The phase is Pending from before the call, since another thread may take the outcome before it returns.
DAT_RETURN CheckedEnd::begun(DAT_RETURN result) {
  if (result != DAT_SUCCESS) {
    EXPECT_EQ(phase_.exchange(Phase::Unused), Phase::Pending) << "a refused call had an outcome";
  }
  return result;
}

DAT_RETURN CheckedEnd::connect(const support::Contact& contact, DAT_TIMEOUT timeout) {
  phase_ = Phase::Pending;
  return begun(dat_ep_connect(side_.ep, contact.address.get(), contact.qualifier, timeout, 0, nullptr,
                              DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

DAT_RETURN CheckedEnd::accept(DAT_CR_HANDLE request) {
  EXPECT_EQ(phase_.exchange(Phase::Pending), Phase::Unused) << "one attempt made two requests";
  return begun(dat_cr_accept(request, side_.ep, 0, nullptr));
}

DAT_RETURN CheckedEnd::post_receive() {
  const std::lock_guard posting(receives_.posting);
  if (receives_.full()) return DAT_SUCCESS;
  const uint64_t number = receives_.posted++;
  DAT_LMR_TRIPLET slot = side_.buffer.local(receive_slot(number), largest_);
  const DAT_RETURN result = dat_ep_post_recv(side_.ep, 1, &slot, cookie(number), {});
  if (result != DAT_SUCCESS) --receives_.posted;
  return result;
}

DAT_RETURN CheckedEnd::post_request(Operation operation) {
  const std::lock_guard posting(requests_.posting);
  if (requests_.full()) return DAT_SUCCESS;
  operations_[requests_.posted % kDepth] = operation;
  const DAT_RETURN result = start_request(operation, requests_.posted++);
  if (result != DAT_SUCCESS) --requests_.posted;
  if (result == DAT_SUCCESS && operation == Operation::Send) ++messages_posted_;
  return result;
}

DAT_RETURN CheckedEnd::start_request(Operation operation, uint64_t number) {
  const size_t length = length_of(operation == Operation::Send ? messages_posted_ : number);
  DAT_LMR_TRIPLET local =
      side_.buffer.local(operation == Operation::Write ? 0 : request_slot(number), length);
  DAT_RMR_TRIPLET remote{peer_.virtual_address, local.segment_length, peer_.rmr_context};
  if (operation == Operation::Send) {
    side_.buffer.fill(seed_ + messages_posted_, request_slot(number), length);
    return dat_ep_post_send(side_.ep, 1, &local, cookie(number), {});
  }
  if (operation == Operation::Read) {
    std::memset(side_.buffer.data() + request_slot(number), 0, length);
    return dat_ep_post_rdma_read(side_.ep, 1, &local, cookie(number), &remote, {});
  }
  remote.virtual_address += largest_;
  return dat_ep_post_rdma_write(side_.ep, 1, &local, cookie(number), &remote, {});
}

DAT_RETURN CheckedEnd::take(Stream stream, DAT_TIMEOUT timeout) {
  const std::unique_lock taking(taking_[static_cast<size_t>(stream)], std::try_to_lock);
  if (!taking) return DAT_QUEUE_EMPTY;
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const DAT_RETURN result = timeout == 0 ? dat_evd_dequeue(evd(stream), &event)
                                         : dat_evd_wait(evd(stream), timeout, 1, &event, &more);
  if (DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED || DAT_GET_TYPE(result) == DAT_QUEUE_EMPTY) {
    return DAT_QUEUE_EMPTY;
  }
  if (result != DAT_SUCCESS) return result;
  switch (stream) {
    case Stream::Receives: check_receive(event); break;
    case Stream::Requests: check_request(event); break;
    case Stream::Connection: check_connection_event(event); break;
  }
  return DAT_SUCCESS;
}

// Whether the operation succeeded.
bool CheckedEnd::check_order(Queue& queue, const DAT_EVENT& event) const {
  const auto& completion = event.event_data.dto_completion_event_data;
  const bool succeeded = completion.status == DAT_DTO_SUCCESS;
  EXPECT_EQ(event.event_number, DAT_DTO_COMPLETION_EVENT);
  EXPECT_EQ(completion.ep_handle, side_.ep.get());
  EXPECT_EQ(completion.user_cookie.as_64, queue.completed) << describe_event(event);
  EXPECT_FALSE(queue.idle()) << "nothing was posted for " << describe_event(event);
  EXPECT_FALSE(succeeded && queue.failed) << "after a failure came " << describe_event(event);
  if (succeeded) ++queue.succeeded;
  if (!succeeded) queue.failed = true;
  return succeeded;
}

void CheckedEnd::check_receive(const DAT_EVENT& event) {
  const uint64_t number = receives_.completed;
  if (check_order(receives_, event)) {
    EXPECT_EQ(event.event_data.dto_completion_event_data.transfered_length, length_of(number));
    EXPECT_TRUE(side_.buffer.holds(seed_ + number, receive_slot(number), length_of(number)))
        << "message " << number << " of " << length_of(number) << " bytes has changed";
  }
  ++receives_.completed;
}

void CheckedEnd::check_request(const DAT_EVENT& event) {
  const uint64_t number = requests_.completed;
  if (check_order(requests_, event)) {
    const Operation operation = operations_[number % kDepth];
    if (operation == Operation::Send) ++messages_sent_;
    EXPECT_TRUE(operation != Operation::Read ||
                side_.buffer.holds(kConstantPattern, request_slot(number), length_of(number)))
        << "read " << number << " of " << length_of(number) << " bytes is wrong";
  }
  ++requests_.completed;
}

void CheckedEnd::check_connection_event(const DAT_EVENT& event) {
  const bool established = event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
  const bool closing = event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED ||
                       event.event_number == DAT_CONNECTION_EVENT_BROKEN;
  EXPECT_EQ(event.event_data.connect_event_data.ep_handle, side_.ep.get());
  if (established) was_established_ = true;
  const Phase before = phase_.exchange(established ? Phase::Established : Phase::Over);
  EXPECT_TRUE(before == Phase::Pending || (before == Phase::Established && closing))
      << "in phase " << static_cast<int>(before) << " came " << describe_event(event);
}

void CheckedEnd::serve() {
  for (const Stream stream : kStreams) {
    DAT_RETURN result = DAT_SUCCESS;
    while (result == DAT_SUCCESS) result = take(stream);
    EXPECT_EQ(result, DAT_QUEUE_EMPTY) << describe_result(result);
  }
  for (size_t i = 0; i < kDepth && phase_ != Phase::Over; ++i) expect_success(post_receive());
}

void CheckedEnd::stream() {
  serve();
  if (phase_ != Phase::Established) return;
  for (size_t i = 0; i < kOperations.size(); ++i) {
    expect_success(post_request(kOperations[requests_.posted % kOperations.size()]));
  }
}

void CheckedEnd::expect_all_completed() {
  serve();
  EXPECT_EQ(receives_.completed, receives_.posted);
  EXPECT_EQ(requests_.completed, requests_.posted);
}

void CheckedEnd::expect_written_bytes_right() const {
  const uint8_t* const constant = side_.buffer.data();
  const uint8_t* const written = constant + largest_;
  EXPECT_TRUE(side_.buffer.holds(kConstantPattern, 0, largest_));
  constexpr size_t kBlock = 4096;
  for (size_t block = 0; block < largest_; block += kBlock) {
    const bool whole = std::memcmp(written + block, constant + block, kBlock) == 0;
    if (whole || side_.buffer.is_zero(largest_ + block, kBlock)) continue;
    for (size_t at = block; at < block + kBlock; ++at) {
      if (written[at] != 0 && written[at] != constant[at]) FAIL() << "written byte " << at << " is wrong";
    }
  }
}

CheckedPair::CheckedPair(const support::Host& active_host, const support::Host& passive_host, unsigned seed,
                         DAT_CNO_HANDLE cno)
    : active(active_host, seed, cno), passive(passive_host, seed, cno) {
  active.aim_at(passive.target());
  passive.aim_at(active.target());
}

void CheckedPair::connect(const support::Listener& listener) {
  MUST(active.connect(listener.contact));
  MUST(passive.accept(listener.evd.expect_request()));
  for (CheckedEnd* end : {&active, &passive}) {
    MUST(end->take(Stream::Connection, support::event_timeout()));
    if (end->phase() != CheckedEnd::Phase::Established) support::fail("the connection was not established");
  }
}

void CheckedPair::exchange() {
  active.stream();
  passive.stream();
  const bool idle = support::eventually([this] {
    active.serve();
    passive.serve();
    return active.requests_idle() && passive.requests_idle();
  });
  if (!idle) support::fail("requests do not complete");
  if (active.has_failure() || passive.has_failure()) support::fail("an operation has failed");
}

void CheckedPair::await_end() {
  for (CheckedEnd* end : {&active, &passive}) {
    MUST(end->take(Stream::Connection, support::event_timeout()));
    end->expect_all_completed();
  }
}

}  // namespace reliability
