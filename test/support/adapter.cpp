#include "test/support/adapter.h"

namespace support {
namespace {

DAT_RETURN close_abruptly(DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

const char* find_attribute(const DAT_NAMED_ATTR* attributes, DAT_COUNT count, const std::string& name) {
  for (DAT_COUNT i = 0; i < count; ++i) {
    if (name == attributes[i].name) return attributes[i].value;
  }
  return nullptr;
}

}  // namespace

Adapter::Adapter(const std::string& name, DAT_COUNT async_length) : Handle(close_abruptly) {
  std::string writable_name = name;
  MUST(dat_ia_open(writable_name.data(), async_length, async_evd_.out(), out()));
  MUST(dat_ia_query(get(), nullptr, DAT_IA_FIELD_ALL, &limits_, DAT_PROVIDER_FIELD_ALL, &provider_));
}

std::string Adapter::attribute(const std::string& name) const {
  for (const char* value :
       {find_attribute(provider_.provider_specific_attr, provider_.num_provider_specific_attr, name),
        find_attribute(limits_.transport_attr, limits_.num_transport_attr, name),
        find_attribute(limits_.vendor_attr, limits_.num_vendor_attr, name)}) {
    if (value != nullptr) return value;
  }
  return {};
}

Zone::Zone(DAT_IA_HANDLE in_adapter) : Handle(dat_pz_free), adapter_(in_adapter) {
  MUST(dat_pz_create(adapter_, out()));
}

}  // namespace support
