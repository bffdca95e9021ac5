#include "test/support/evd.h"

#include "test/support/names.h"

namespace support {
namespace {

DAT_EVENT wait_for(DAT_EVD_HANDLE evd, const std::string& wanted, Where where) {
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  const DAT_RETURN result = dat_evd_wait(evd, event_timeout(), 1, &event, &remaining);
  if (result != DAT_SUCCESS) fail("waiting for " + wanted + " gave " + describe_result(result), where);
  return event;
}

[[noreturn]] void fail_on(const DAT_EVENT& event, const std::string& wanted, Where where) {
  fail("expected " + wanted + ", got " + describe_event(event), where);
}

}  // namespace

Evd::Evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags, DAT_COUNT length, DAT_CNO_HANDLE cno) : Handle(dat_evd_free) {
  MUST(dat_evd_create(ia, length, cno, flags, out()));
}

DAT_EVD_PARAM Evd::query() const {
  DAT_EVD_PARAM parameters{};
  MUST(dat_evd_query(get(), DAT_EVD_FIELD_ALL, &parameters));
  return parameters;
}

void Evd::post_software_event(uintptr_t value, Where where) const {
  DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
  std::memcpy(&event.event_data.software_event_data, &value, sizeof value);
  must("dat_evd_post_se", dat_evd_post_se(get(), &event), where);
}

std::optional<DAT_EVENT> Evd::dequeue(Where where) const {
  DAT_EVENT event{};
  const DAT_RETURN result = dat_evd_dequeue(get(), &event);
  if (DAT_GET_TYPE(result) == DAT_QUEUE_EMPTY) return std::nullopt;
  must("dat_evd_dequeue", result, where);
  return event;
}

DAT_EVENT Evd::next(Where where) const { return wait_for(get(), "any event", where); }

DAT_EVENT Evd::expect(int number, Where where) const {
  const std::string wanted = describe_event_number(number);
  const DAT_EVENT event = wait_for(get(), wanted, where);
  if (event.event_number != number) fail_on(event, wanted, where);
  return event;
}

DAT_DTO_COMPLETION_EVENT_DATA Evd::expect_completion(uint64_t cookie_value, DAT_DTO_COMPLETION_STATUS status,
                                                     Where where) const {
  const std::string wanted = "completion " + std::to_string(cookie_value) + " " + describe_status(status);
  const DAT_EVENT event = wait_for(get(), wanted, where);
  const auto& completion = event.event_data.dto_completion_event_data;
  if (event.event_number != DAT_DTO_COMPLETION_EVENT || completion.user_cookie.as_64 != cookie_value ||
      completion.status != status) {
    fail_on(event, wanted, where);
  }
  return completion;
}

DAT_CR_HANDLE Evd::expect_request(Where where) const {
  return expect(DAT_CONNECTION_REQUEST_EVENT, where).event_data.cr_arrival_event_data.cr_handle;
}

DAT_EVENT Evd::expect_closing(Where where) const {
  const std::string wanted = "DISCONNECTED or BROKEN";
  const DAT_EVENT event = wait_for(get(), wanted, where);
  if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED &&
      event.event_number != DAT_CONNECTION_EVENT_BROKEN) {
    fail_on(event, wanted, where);
  }
  return event;
}

void Evd::expect_software_event(uintptr_t value, Where where) const {
  const DAT_EVENT event = expect(DAT_SOFTWARE_EVENT, where);
  const auto found = reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer);
  if (found == value) return;
  fail("expected software event " + std::to_string(value) + ", got " + std::to_string(found), where);
}

void Evd::expect_quiet(Where where) const {
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  const DAT_RETURN result = dat_evd_wait(get(), kQuietTime, 1, &event, &remaining);
  if (result == DAT_SUCCESS) fail_on(event, "no event", where);
  if (DAT_GET_TYPE(result) != DAT_TIMEOUT_EXPIRED) must("dat_evd_wait", result, where);
}

Cno::Cno(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent) : Handle(dat_cno_free) {
  MUST(dat_cno_create(ia, agent, out()));
}

DAT_EVD_HANDLE Cno::wait(Where where) const {
  DAT_EVD_HANDLE evd = nullptr;
  must("dat_cno_wait", dat_cno_wait(get(), event_timeout(), &evd), where);
  return evd;
}

}  // namespace support
