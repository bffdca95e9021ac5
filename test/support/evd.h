#pragma once

#include <optional>

#include "test/support/handle.h"
#include "test/support/timing.h"

namespace support {

// An event dispatcher. Each wait throws if its event does not come within event_timeout(), or another does.
class Evd : public Handle {
 public:
  // Owns nothing: the place for an adapter's asynchronous EVD.
  Evd() : Handle(nullptr) {}
  Evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags, DAT_COUNT length = 64, DAT_CNO_HANDLE cno = nullptr);

  DAT_EVD_PARAM query() const;
  void post_software_event(uintptr_t value, Where where = Where()) const;

  std::optional<DAT_EVENT> dequeue(Where where = Where()) const;
  DAT_EVENT next(Where where = Where()) const;
  // `number` is a DAT_EVENT_NUMBER or a DAT_IB_EVENT_NUMBER.
  DAT_EVENT expect(int number, Where where = Where()) const;
  DAT_DTO_COMPLETION_EVENT_DATA expect_completion(uint64_t cookie_value,
                                                  DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS,
                                                  Where where = Where()) const;
  DAT_CR_HANDLE expect_request(Where where = Where()) const;
  // DISCONNECTED or BROKEN.
  DAT_EVENT expect_closing(Where where = Where()) const;
  void expect_software_event(uintptr_t value, Where where = Where()) const;
  // No event comes for kQuietTime.
  void expect_quiet(Where where = Where()) const;
};

class Cno : public Handle {
 public:
  explicit Cno(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent = {});

  // Gives the EVD that triggered it.
  DAT_EVD_HANDLE wait(Where where = Where()) const;
};

}  // namespace support
