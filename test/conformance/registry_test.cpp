// The registry's own functions, as a working provider shows them. Its parsing and loading are tested apart.
#include <dat2/dat_registry.h>

#include <algorithm>
#include <memory>

#include "test/support/adapter_test.h"

// Exported for providers, and in no public header.
extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE known, DAT_IA_HANDLE* counterpart);

namespace support {
namespace {

ADAPTER_SUITE(Registry, HostTest);

TEST_P(Registry, ListsTheAdapter) {
  DAT_COUNT total = 0;
  EXPECT_REFUSED(dat_registry_list_providers(0, &total, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
  std::vector<DAT_PROVIDER_INFO> entries(total);
  std::vector<DAT_PROVIDER_INFO*> slots;
  slots.reserve(entries.size());
  for (DAT_PROVIDER_INFO& entry : entries) slots.push_back(&entry);

  DAT_COUNT listed = 0;
  MUST(dat_registry_list_providers(total, &listed, slots.data()));
  EXPECT_EQ(listed, total);
  EXPECT_TRUE(std::any_of(entries.begin(), entries.end(),
                          [](const DAT_PROVIDER_INFO& entry) { return entry.ia_name == adapter_name(); }));
  MUST(dat_registry_list_providers(1, &listed, slots.data()));
  EXPECT_EQ(listed, 1);
}

TEST_P(Registry, TellsWhetherTwoAdaptersBackEachOtherUp) {
  std::string name = adapter_name();
  std::string unknown = "no-such-adapter";
  DAT_HA_RELATIONSHIP relationship = DAT_HA_CONFLICTING;
  MUST(dat_registry_providers_related(name.data(), name.data(), &relationship));
  EXPECT_EQ(relationship == DAT_HA_FALSE, ia.provider().ha_supported == DAT_FALSE);
  EXPECT_REFUSED(dat_registry_providers_related(name.data(), unknown.data(), &relationship),
                 DAT_PROVIDER_NOT_FOUND);
  EXPECT_REFUSED(dat_registry_providers_related(name.data(), name.data(), nullptr), DAT_INVALID_PARAMETER,
                 DAT_INVALID_ARG3);
}

TEST_P(Registry, TakesAndReleasesAProviderTable) {
  const DAT_PROVIDER_INFO info{"added-by-a-test", 2, 0, DAT_FALSE};
  const DAT_PROVIDER table{.device_name = info.ia_name};
  MUST(dat_registry_add_provider(&table, &info));
  EXPECT_REFUSED(dat_registry_add_provider(&table, &info), DAT_PROVIDER_ALREADY_REGISTERED);
  EXPECT_REFUSED(dat_registry_add_provider(&table, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  EXPECT_REFUSED(dat_registry_remove_provider(&table, nullptr), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
  MUST(dat_registry_remove_provider(&table, &info));
  EXPECT_REFUSED(dat_registry_remove_provider(&table, &info), DAT_PROVIDER_NOT_FOUND);
}

TEST_P(Registry, TranslatesAnAdapterHandleBothWays) {
  DAT_IA_HANDLE internal = nullptr;
  DAT_IA_HANDLE external = nullptr;
  MUST(dats_get_ia_handle(ia, &internal));
  MUST(dats_get_ia_handle(internal, &external));
  EXPECT_NE(internal, ia.get());
  EXPECT_EQ(external, ia.get());
  EXPECT_REFUSED(dats_get_ia_handle(zone, &external), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
}

TEST_P(Registry, HasTextForEveryCode) {
  constexpr DAT_RETURN kTypeStep = 0x10000;
  const char* type = nullptr;
  const char* subtype = nullptr;
  for (DAT_RETURN code = DAT_SUCCESS; code <= DAT_COMM_NOT_SUPPORTED; code += kTypeStep) {
    MUST(dat_strerror(code, &type, nullptr));
    EXPECT_TRUE(std::string_view(type).starts_with("DAT_")) << code;
  }
  for (DAT_RETURN code = DAT_SUB_INTERRUPTED; code <= DAT_THREAD_SAFETY_NOT_FOUND; ++code) {
    MUST(dat_strerror(DAT_CLASS_ERROR | DAT_INVALID_STATE | code, &type, &subtype));
    EXPECT_STREQ(type, "DAT_INVALID_STATE");
    EXPECT_TRUE(std::string_view(subtype).starts_with("DAT_")) << code;
  }
  EXPECT_REFUSED(dat_strerror(DAT_COMM_NOT_SUPPORTED + kTypeStep, &type, &subtype), DAT_INVALID_PARAMETER);
}

}  // namespace
}  // namespace support
