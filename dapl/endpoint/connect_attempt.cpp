#include "dapl/endpoint/connect_attempt.h"

#include <algorithm>

#include "dapl/adapter/adapter.h"

namespace dapl {
namespace {

constexpr Clock::duration kLongestWaitForListener = std::chrono::milliseconds(500);
// Each pause is as long as all before it together, within these bounds.
constexpr Clock::duration kShortestPause = std::chrono::milliseconds(4);
constexpr Clock::duration kLongestPause = std::chrono::milliseconds(64);

}  // namespace

ConnectAttempt::ConnectAttempt(Adapter& adapter, const LocalEnd& local,
                               std::unique_ptr<Connection>& connection)
    : adapter_(adapter),
      local_(local),
      connection_(connection),
      timeout_(adapter.loop(), [this] { time_out(); }),
      pause_(adapter.loop(), [this] { request_again(); }),
      refused_(adapter.control(), [this] { prepare_next_request(); }) {}

void ConnectAttempt::start(const Address& peer, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                           PrivateData data) {
  peer_ = peer;
  qualifier_ = qualifier;
  data_.assign(data);
  // Only a datagram endpoint may ask with a timeout of 0.
  const bool endless = timeout == DAT_TIMEOUT_INFINITE || timeout == 0;
  deadline_ = endless ? Clock::time_point::max() : Clock::now() + std::chrono::microseconds(timeout);
  timeout_seconds_ = timeout / 1e6;
  if (!endless) timeout_.start_at(deadline_);
  request();
}

void ConnectAttempt::request() {
  connection_ = adapter_.manager().connect(peer_, qualifier_, local_, data_.view());
}

bool ConnectAttempt::ask_again() noexcept {
  assert(adapter_.control().held());
  next_pause_ = std::clamp(waited_for_listener_, kShortestPause, kLongestPause);
  // The last request needs time for its answer, or the consumer would be told of a timeout instead.
  if (waited_for_listener_ >= kLongestWaitForListener || deadline_ - Clock::now() < 2 * next_pause_)
    return false;
  waited_for_listener_ += next_pause_;
  refused_.schedule();
  return true;
}

void ConnectAttempt::prepare_next_request() noexcept {
  connection_.reset();
  adapter_.count(DCNT_IA_CM_ERR_REFUSED);
  pause_.start(next_pause_);
}

void ConnectAttempt::request_again() noexcept {
  try {
    request();
  } catch (const std::exception& error) {
    local_.events.ended(Ending::Broken, cause_of(error).data());
  }
}

void ConnectAttempt::time_out() noexcept {
  try {
    const ErrorText link = adapter_.link_fault();
    const ErrorText cause =
        formatted("timed out while %s, after %.3g s; %s", stage().c_str(), timeout_seconds_,
                  link[0] != '\0' ? link.data() : "check that the peer is up and accepts");
    local_.events.ended(Ending::TimedOut, cause.data());
  } catch (const std::exception& error) {
    local_.events.ended(Ending::TimedOut, cause_of(error).data());
  }
}

}  // namespace dapl
