// What the tests of the verbs providers share.
#pragma once

#include <string>

#include "test/support/adapter_test.h"
#include "test/support/process.h"
#include "test/support/scoped_variable.h"
#include "test/support/timing.h"
#include "test/verbs/stand_in.h"

namespace verbs_test {

using namespace support;

// Opens nothing. Afterwards no verbs object may be left.
class VerbsTest : public AdapterTest {
 protected:
  ~VerbsTest() override;
  static bool uses_rdma_cm() { return adapter_name() == "lab-cma"; }
};

// The kernel changes the state of rxe0's port a moment after that of its interface.
[[nodiscard]] bool port_becomes(const char* state);

// The command must succeed.
void shell(const std::string& command);

// Gives what was printed.
std::string expect_no_open(std::string name, DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype);

// Takes the carrier from the lab's link while it lives.
struct PulledCable {
  PulledCable();
  ~PulledCable();
};

// Reads the next asynchronous event, which must be this one about this object. Gives its reason.
DAT_COUNT expect_async(const Adapter& ia, DAT_EVENT_NUMBER number, DAT_HANDLE object, Where where = Where());

class SharedQueue : public Handle {
 public:
  SharedQueue(const Zone& zone, DAT_COUNT depth);
  void receive(DAT_LMR_TRIPLET into, uint64_t cookie_value) const;
};

// An RMR, of its zone or for one endpoint.
class Window : public Handle {
 public:
  Window(const Zone& zone, bool for_endpoint);
  // To the whole of the side's buffer. Gives what a peer needs to reach it.
  DAT_RMR_TRIPLET bind(const Side& side, uint64_t cookie_value) const;
};

// The state that the device reports.
ibv_qp_attr query(ibv_qp* queue_pair);

}  // namespace verbs_test
