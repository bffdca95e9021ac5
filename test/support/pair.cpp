#include "test/support/pair.h"

#include <atomic>

namespace support {
namespace {

Endpoint make_endpoint(const Side& side, const SideOptions& options) {
  const DAT_EP_ATTR attributes =
      options.attributes != nullptr ? *options.attributes : endpoint_attributes(side.host.ia, options.depth);
  return {side.host.zone, side.receives, side.requests, side.connection, &attributes, options.srq};
}

}  // namespace

Side::Side(const Host& on_host, const SideOptions& options)
    : host(on_host),
      receives(host.ia, DAT_EVD_DTO_FLAG, options.evd_length, options.cno),
      requests(host.ia, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, options.evd_length, options.cno),
      connection(host.ia, DAT_EVD_CONNECTION_FLAG, 8, options.cno),
      buffer(host.zone, options.buffer_size),
      ep(make_endpoint(*this, options)) {}

void connect(const Side& active, const Side& passive, Where where) {
  const Listener listener(passive.host.ia);
  active.ep.connect(listener.contact, {}, DAT_TIMEOUT_INFINITE, where);
  complete_connection(active, listener.evd, passive, where);
}

void complete_connection(const Side& active, const Evd& request_evd, const Side& passive, Where where) {
  passive.ep.accept(request_evd.expect_request(where), {}, where);
  active.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  passive.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void disconnect(const Side& first, const Side& second, Where where) {
  first.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG, where);
  first.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
  second.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
}

void transfer(const Side& from, const Side& to, size_t length, Where where) {
  static std::atomic<unsigned> next_seed = 1000;
  const unsigned seed = next_seed++;
  from.buffer.fill(seed, 0, length);
  to.ep.receive(to.buffer.local(), seed, where);
  from.ep.send(from.buffer.local(0, length), seed, {}, where);
  from.requests.expect_completion(seed, DAT_DTO_SUCCESS, where);
  const size_t received = to.receives.expect_completion(seed, DAT_DTO_SUCCESS, where).transfered_length;
  if (received != length)
    fail(std::to_string(received) + " of " + std::to_string(length) + " bytes came", where);
  if (!to.buffer.holds(seed, 0, length)) fail("a message of " + std::to_string(length) + " changed", where);
}

void expect_landed(const Side& initiator, uint64_t cookie_value, DAT_RMR_TRIPLET target, Where where) {
  initiator.requests.expect_completion(cookie_value, DAT_DTO_SUCCESS, where);
  if (!initiator.host.ia.is_iwarp()) return;
  // Not an empty read: siw answers one wrongly if it comes while the last response is still being sent.
  const Buffer sink(initiator.host.zone, 1);
  target.segment_length = 1;
  initiator.ep.read(sink.local(), target, cookie_value, {}, where);
  initiator.requests.expect_completion(cookie_value, DAT_DTO_SUCCESS, where);
}

void expect_access_error(const Side& initiator, uint64_t cookie_value, Where where) {
  if (initiator.host.ia.is_iwarp()) {
    // A write has completed before the peer sees it, and the peer's complaint names no request.
    const auto done =
        initiator.requests.expect(DAT_DTO_COMPLETION_EVENT, where).event_data.dto_completion_event_data;
    if (done.user_cookie.as_64 != cookie_value) fail("another request has completed", where);
    if (done.operation == DAT_DTO_RDMA_READ && done.status == DAT_DTO_SUCCESS)
      fail("the read succeeded", where);
    initiator.connection.expect_closing(where);
    return;
  }
  initiator.requests.expect_completion(cookie_value, DAT_DTO_ERR_REMOTE_ACCESS, where);
  initiator.connection.expect(DAT_CONNECTION_EVENT_BROKEN, where);
}

Pair::Pair(const Host& active_host, const Host& passive_host, const SideOptions& options)
    : active(active_host, options), passive(passive_host, options) {
  connect(active, passive);
}

}  // namespace support
