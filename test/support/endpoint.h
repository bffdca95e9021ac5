#pragma once

#include <string>
#include <string_view>

#include "test/support/adapter.h"

namespace support {

// Attributes for a reliable endpoint with both queues this deep.
DAT_EP_ATTR endpoint_attributes(const Adapter& ia, DAT_COUNT depth = 16);
// Those for a datagram endpoint, whose messages may fill the MTU.
DAT_EP_ATTR datagram_attributes(const Adapter& ia);

// Each call must succeed. To test a refusal, call the API itself.
class Endpoint : public Handle {
 public:
  Endpoint(const Zone& zone, DAT_EVD_HANDLE receive_evd, DAT_EVD_HANDLE request_evd,
           DAT_EVD_HANDLE connection_evd, const DAT_EP_ATTR* attributes = nullptr,
           DAT_SRQ_HANDLE srq = nullptr);

  DAT_EP_PARAM query() const;
  DAT_EP_STATE state() const;
  // ThreadSanitizer cannot see an order that passes through another process. Under it, this takes the
  // endpoint's lane, which shows the same order and moves no data. Otherwise it does nothing.
  void show_order_to_sanitizer() const;

  void connect(const Contact& contact, std::string_view private_data = {},
               DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE, Where where = Where()) const;
  void accept(DAT_CR_HANDLE request, std::string_view private_data = {}, Where where = Where()) const;
  void disconnect(DAT_CLOSE_FLAGS flags = DAT_CLOSE_ABRUPT_FLAG, Where where = Where()) const;

  void receive(DAT_LMR_TRIPLET into, uint64_t cookie_value, Where where = Where()) const;
  void send(DAT_LMR_TRIPLET from, uint64_t cookie_value, DAT_COMPLETION_FLAGS flags = {},
            Where where = Where()) const;
  void write(DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET into, uint64_t cookie_value,
             DAT_COMPLETION_FLAGS flags = {}, Where where = Where()) const;
  void read(DAT_LMR_TRIPLET into, DAT_RMR_TRIPLET from, uint64_t cookie_value,
            DAT_COMPLETION_FLAGS flags = {}, Where where = Where()) const;
};

// A public service point on a free qualifier, with an EVD of its own.
struct Listener {
  explicit Listener(const Adapter& ia, DAT_COUNT backlog = 64, DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG);
  Listener(const Adapter& ia, const Contact& chosen);

  Evd evd;
  Handle psp{dat_psp_free};
  Contact contact;
};

// A qualifier that is free now, and likely to stay so: it is far from those that dat_psp_create_any picks
// for other programs.
Contact unused_contact(const Adapter& ia);

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where = Where());
std::string private_data_of(DAT_CR_HANDLE request, Where where = Where());
std::string private_data_of(const DAT_EVENT& connection_event);

}  // namespace support
