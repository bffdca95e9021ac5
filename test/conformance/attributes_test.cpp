// What programs written for OFA dapl put into an endpoint's attributes, and look for in an adapter's.
#include <unistd.h>

#include <cstring>

#include "test/support/adapter_test.h"
#include "test/support/names.h"
#include "test/support/process.h"
#include "test/support/scoped_variable.h"

namespace support {
namespace {

class Attributes : public HostTest {
 protected:
  // Gives what was printed.
  std::string expect_refusal(const DAT_EP_ATTR& wanted) const {
    const Side side(host);
    const Capture errors(STDERR_FILENO);
    Handle ep(dat_ep_free);
    EXPECT_REFUSED(dat_ep_create(ia, zone, side.receives, side.requests, side.connection, &wanted, ep.out()),
                   DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
    return errors.text();
  }

  DAT_EP_ATTR attributes = endpoint_attributes(ia);
};
ON_EVERY_ADAPTER(Attributes);

TEST_P(Attributes, NameTheDeviceAndTheEntry) {
  EXPECT_EQ(ia.limits().adapter_name, ia.attribute("DAT_IB_DEVICE_NAME"));
  EXPECT_EQ(ia.provider().provider_name, adapter_name());
  EXPECT_EQ(ia.provider().provider_version_major, 2U);
  EXPECT_EQ(ia.provider().provider_version_minor, 0U);
  EXPECT_EQ(ia.attribute("DAT_PROVIDER_RELEASE"), "udapl " UDAPL_VERSION);
  EXPECT_NE(ia.attribute(DAT_IB_ATTR_UD), "FALSE");
}

TEST_P(Attributes, TheAdaptersTotalsOfReadsSuitOneEndpoint) {
  attributes.max_rdma_read_in = ia.limits().max_rdma_read_in;
  attributes.max_rdma_read_out = ia.limits().max_rdma_read_out;
  const Pair pair(host, {.attributes = &attributes});
  transfer(pair.active, pair.passive);
}

TEST_P(Attributes, GarbageInTheFieldsThatOfaDaplIgnoresIsHarmless) {
  constexpr int kUnknownFlag = 0x4000;
  static_assert(sizeof kUnknownFlag == sizeof attributes.recv_completion_flags);
  std::memcpy(&attributes.recv_completion_flags, &kUnknownFlag, sizeof kUnknownFlag);
  std::memcpy(&attributes.request_completion_flags, &kUnknownFlag, sizeof kUnknownFlag);
  for (const DAT_COUNT count : {1000, -5}) {
    attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = count;
    const Pair pair(host, {.attributes = &attributes});
    pair.active.ep.read(pair.active.buffer.local(), pair.passive.buffer.remote(), 1);
    pair.active.requests.expect_completion(1);
    EXPECT_LE(pair.active.ep.query().ep_attr.max_rdma_read_iov, ia.limits().max_iov_segments_per_rdma_read);
  }
}

TEST_P(Attributes, OtherObjectsTakeWhatOfaDaplTakes) {
  EXPECT_EQ(Evd(ia, DAT_EVD_DTO_FLAG | DAT_EVD_FLAGS(0x2)).query().evd_flags, DAT_EVD_DTO_FLAG + 0x2);
  if (!ia.provider().srq_supported) return;
  DAT_SRQ_ATTR queue{.max_recv_dtos = 4, .max_recv_iov = 1, .low_watermark = 5};
  Handle srq(dat_srq_free);
  MUST(dat_srq_create(ia, zone, &queue, srq.out()));
}

TEST_P(Attributes, ARefusalNamesTheFieldTheValueAndTheLimit) {
  DAT_EP_ATTR wanted = attributes;
  wanted.max_rdma_read_in = 100'000;
  EXPECT_MENTIONS(expect_refusal(wanted), "max_rdma_read_in is 100000, and must be from 0 to " +
                                              std::to_string(ia.limits().max_rdma_read_per_ep_in));
  wanted = attributes;
  wanted.max_recv_dtos = 0;
  EXPECT_MENTIONS(expect_refusal(wanted), "max_recv_dtos is 0, and must be at least 1");
}

ADAPTER_SUITE(PortRange, HostTest);

TEST_P(PortRange, BoundsTheQualifiersThatTheProviderChooses) {
  const std::string provider = ia.attribute("DAT_IB_PROVIDER_NAME");
  const DAT_CONN_QUAL qualifier = unused_contact(ia).qualifier;
  const std::string port = std::to_string(qualifier + (provider == "SCM" ? 1000 : 0));
  const ScopedVariable range[] = {{"DAPL_PORT_MIN", port}, {"DAPL_PORT_MAX", port}};
  const Listener first(ia);
  if (provider == "UCM") {  // It has no ports.
    EXPECT_NE(Listener(ia).contact.qualifier, first.contact.qualifier);
    return;
  }
  EXPECT_EQ(first.contact.qualifier, qualifier);
  const Capture errors(STDERR_FILENO);
  Handle second(dat_psp_free);
  DAT_CONN_QUAL unused = 0;
  EXPECT_REFUSED(dat_psp_create_any(ia, &unused, first.evd, DAT_PSP_CONSUMER_FLAG, second.out()),
                 DAT_CONN_QUAL_UNAVAILABLE);
  EXPECT_MENTIONS(errors.text(), "no port from " + port + " to " + port + " is free");
}

}  // namespace
}  // namespace support
