// Every environment variable the libraries read. datinfo and the manual list this table.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace dapl {

struct SettingRow {
  enum class Kind { Number, Text, Ignored };

  std::string_view name;
  std::string_view scope;  // who reads it: registry, all, verbs, ofa, scm, ucm or soft
  Kind kind;
  std::optional<uint32_t> fallback;  // none: the help says what happens when it is unset
  uint32_t minimum;
  uint32_t maximum;
  std::string_view help;

  static constexpr SettingRow number(std::string_view name, std::string_view scope,
                                     std::optional<uint32_t> fallback, uint32_t minimum, uint32_t maximum,
                                     std::string_view help) {
    return {name, scope, Kind::Number, fallback, minimum, maximum, help};
  }
  static constexpr SettingRow text(std::string_view name, std::string_view scope, std::string_view help) {
    return {name, scope, Kind::Text, std::nullopt, 0, 0, help};
  }
  // Found in job scripts written for OFA dapl; the help says why nothing needs it.
  static constexpr SettingRow ignored(std::string_view name, std::string_view scope, std::string_view help) {
    return {name, scope, Kind::Ignored, std::nullopt, 0, 0, help};
  }
};

// clang-format off
inline constexpr SettingRow kSettings[] = {
    // The registry
    SettingRow::text("DAT_OVERRIDE", "registry", "Path of dat.conf; no other file is tried"),
    SettingRow::number("DAT_DBG_TYPE", "registry", 1, 0, UINT32_MAX,
        "What the registry logs, as a mask: 1 bad lines in dat.conf; any other bit the file in use, libraries loaded and failed opens"),
    SettingRow::number("DAT_DBG_DEST", "registry", 1, 0, 3, "Where the registry logs, as a mask: 1 standard error, 2 syslog"),

    // The core
    SettingRow::number("DAPL_DBG_TYPE", "all", 3, 0, UINT32_MAX,
        "What to log, as a mask: 1 errors, 2 warnings, 8 connections, 0x20 adapters. Any non-zero value also explains a failed open"),
    SettingRow::number("DAPL_DBG_LEVEL", "all", 0, 0, UINT32_MAX, "A second mask, added to DAPL_DBG_TYPE"),
    SettingRow::number("DAPL_DBG_DEST", "all", 1, 0, 3, "Where to log, as a mask: 1 standard error, 2 syslog"),
    SettingRow::number("DAPL_WR_MAX", "all", std::nullopt, 1, INT32_MAX,
        "Upper bound on the depth of a queue; the device's own limit when unset"),
    SettingRow::number("DAPL_DRAIN_TIME_MS", "all", 2000, 0, 3600000,
        "How long a graceful disconnect waits without progress before it turns abrupt"),
    SettingRow::ignored("DAPL_DBG_SYS_MEM", "all", "There is no low-memory warning"),
    SettingRow::ignored("DAPL_LOOPBACK", "all", "Had no effect in OFA dapl either"),

    // The verbs device layer
    SettingRow::number("DAPL_MAX_INLINE", "verbs", 256, 0, 65536,
        "Largest send or write, in bytes, that is copied into its work request; lowered to what the device takes"),
    SettingRow::number("DAPL_IB_MTU", "verbs", 4096, 256, 4096,
        "Upper bound on the path MTU in bytes. With rdma_cm, which picks the MTU itself, only the attribute changes"),

    // Connections through librdmacm
    SettingRow::number("DAPL_CM_ARP_TIMEOUT_MS", "ofa", 4000, 1, 3600000, "Time for one attempt to resolve a peer's address"),
    SettingRow::number("DAPL_CM_ARP_RETRY_COUNT", "ofa", 15, 0, 1000, "Further attempts after that time has run out"),
    SettingRow::number("DAPL_CM_ROUTE_TIMEOUT_MS", "ofa", 4000, 1, 3600000, "Time for one attempt to resolve the route to a peer"),
    SettingRow::number("DAPL_CM_ROUTE_RETRY_COUNT", "ofa", 15, 0, 1000, "Further attempts after that time has run out"),
    SettingRow::number("DAPL_CM_TOS", "ofa", 0, 0, 255, "Type of service of outgoing connections; 0 keeps the port's default"),
    SettingRow::ignored("DAPL_MAX_CM_RESPONSE_TIME", "ofa", "Had no effect in OFA dapl either"),
    SettingRow::ignored("DAPL_MAX_CM_RETRIES", "ofa", "Had no effect in OFA dapl either"),

    // Socket CM and UD CM

    // The software provider
    SettingRow::number("DAPL_SOFT_CROSS_COPY", "soft", 1, 0, 1,
        "0 forbids process_vm_writev and process_vm_readv on this process's connections; the rings then carry everything"),
    SettingRow::number("DAPL_SOFT_SILENCE_S", "soft", 30, 1, 86400,
        "Seconds after which a TCP peer that answers nothing is reported as lost"),
};
// clang-format on

}  // namespace dapl
