#include <arpa/inet.h>

#include "test/support/names.h"

#include <array>
#include <cstdio>

#define NAME_CASE(name) \
  case name: return #name

namespace support {
namespace {

std::string hex(unsigned value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%#x", value);
  return text.data();
}

}  // namespace

std::string describe_result(DAT_RETURN result) {
  const char* type = "";
  const char* subtype = "";
  if (dat_strerror(result, &type, &subtype) != DAT_SUCCESS) return hex(result);
  return std::string(type) + (*subtype != '\0' ? "/" : "") + subtype + " (" + hex(result) + ")";
}

std::string describe_event_number(int number) {
  switch (number) {
    NAME_CASE(DAT_DTO_COMPLETION_EVENT);
    NAME_CASE(DAT_RMR_BIND_COMPLETION_EVENT);
    NAME_CASE(DAT_CONNECTION_REQUEST_EVENT);
    NAME_CASE(DAT_CONNECTION_EVENT_ESTABLISHED);
    NAME_CASE(DAT_CONNECTION_EVENT_PEER_REJECTED);
    NAME_CASE(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    NAME_CASE(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
    NAME_CASE(DAT_CONNECTION_EVENT_DISCONNECTED);
    NAME_CASE(DAT_CONNECTION_EVENT_BROKEN);
    NAME_CASE(DAT_CONNECTION_EVENT_TIMED_OUT);
    NAME_CASE(DAT_CONNECTION_EVENT_UNREACHABLE);
    NAME_CASE(DAT_ASYNC_ERROR_EVD_OVERFLOW);
    NAME_CASE(DAT_ASYNC_ERROR_IA_CATASTROPHIC);
    NAME_CASE(DAT_ASYNC_ERROR_EP_BROKEN);
    NAME_CASE(DAT_ASYNC_ERROR_TIMED_OUT);
    NAME_CASE(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
    NAME_CASE(DAT_SOFTWARE_EVENT);
    NAME_CASE(DAT_IB_DTO_EVENT);
    NAME_CASE(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    NAME_CASE(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
    NAME_CASE(DAT_IB_UD_CONNECTION_REJECT_EVENT);
    NAME_CASE(DAT_IB_UD_CONNECTION_ERROR_EVENT);
    default: return "event " + hex(number);
  }
}

std::string describe_status(DAT_DTO_COMPLETION_STATUS status) {
  switch (status) {
    NAME_CASE(DAT_DTO_SUCCESS);
    NAME_CASE(DAT_DTO_ERR_FLUSHED);
    NAME_CASE(DAT_DTO_ERR_LOCAL_LENGTH);
    NAME_CASE(DAT_DTO_ERR_LOCAL_EP);
    NAME_CASE(DAT_DTO_ERR_LOCAL_PROTECTION);
    NAME_CASE(DAT_DTO_ERR_BAD_RESPONSE);
    NAME_CASE(DAT_DTO_ERR_REMOTE_ACCESS);
    NAME_CASE(DAT_DTO_ERR_REMOTE_RESPONDER);
    NAME_CASE(DAT_DTO_ERR_TRANSPORT);
    NAME_CASE(DAT_DTO_ERR_RECEIVER_NOT_READY);
    NAME_CASE(DAT_DTO_ERR_PARTIAL_PACKET);
    NAME_CASE(DAT_RMR_OPERATION_FAILED);
    NAME_CASE(DAT_DTO_ERR_LOCAL_MM_ERROR);
  }
  return "status " + hex(status);
}

std::string describe_event(const DAT_EVENT& event) {
  const int number = event.event_number;
  if (number != DAT_DTO_COMPLETION_EVENT && number != DAT_IB_DTO_EVENT) return describe_event_number(number);
  const auto& completion = event.event_data.dto_completion_event_data;
  return describe_event_number(number) + " {cookie " + std::to_string(completion.user_cookie.as_64) + ", " +
         describe_status(completion.status) + ", " + std::to_string(completion.transfered_length) + " bytes}";
}

std::string ipv4_text(const Address& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  const auto* ipv4 = reinterpret_cast<const sockaddr_in*>(address.get());
  if (address.is_ipv4()) inet_ntop(AF_INET, &ipv4->sin_addr, text.data(), text.size());
  return text.data();
}

}  // namespace support
