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
        "What to log, as a mask: 1 errors, 2 warnings, 4 who polls each completion queue, 8 connections, 0x10 every change of state, 0x20 adapters. A failed open is explained only if this is set, and not 0"),
    SettingRow::number("DAPL_DBG_LEVEL", "all", 0, 0, UINT32_MAX, "A second mask, added to DAPL_DBG_TYPE"),
    SettingRow::number("DAPL_DBG_DEST", "all", 1, 0, 3, "Where to log, as a mask: 1 standard error, 2 syslog"),
    SettingRow::number("DAPL_WR_MAX", "all", std::nullopt, 1, INT32_MAX,
        "Upper bound on the depth of a queue; the device's own limit when unset"),
    SettingRow::number("DAPL_DRAIN_TIME_MS", "all", 2000, 0, 3600000,
        "How long a graceful disconnect waits without progress before it turns abrupt"),
    SettingRow::number("DAPL_PORT_MIN", "all", 1024, 1024, 65535,
        "Lowest port on which dat_psp_create_any listens, for a firewall. A qualifier that the program chooses is not moved"),
    SettingRow::number("DAPL_PORT_MAX", "all", 65535, 1024, 65535, "Highest such port"),
    SettingRow::number("DAPL_STATUS", "all", 1, 0, 1,
        "0 keeps this process from answering datinfo, and saves each adapter a socket"),
    SettingRow::number("DAPL_STATUS_AT_CLOSE", "all", 0, 0, 1,
        "1 logs a line of totals when an adapter is closed"),
    SettingRow::ignored("DAPL_DBG_SYS_MEM", "all", "There is no low-memory warning"),
    SettingRow::ignored("DAPL_LOOPBACK", "all", "Had no effect in OFA dapl either"),

    // The verbs device layer
    SettingRow::number("DAPL_MAX_INLINE", "verbs", std::nullopt, 0, 65536,
        "Largest send or write, in bytes, that is copied into its work request; lowered to what the device takes. More takes more locked memory. When unset: 200 on socket CM, else 64"),
    SettingRow::number("DAPL_IB_MTU", "verbs", 4096, 256, 4096,
        "Upper bound on the path MTU in bytes. With rdma_cm, which picks the MTU itself, only the attribute changes"),

    // Connections through librdmacm
    SettingRow::number("DAPL_CM_ARP_TIMEOUT_MS", "ofa", 4000, 1, 3600000, "Time for one attempt to resolve a peer's address"),
    SettingRow::number("DAPL_CM_ARP_RETRY_COUNT", "ofa", 15, 0, 1000, "Further attempts after that time has run out"),
    SettingRow::number("DAPL_CM_ROUTE_TIMEOUT_MS", "ofa", 4000, 1, 3600000, "Time for one attempt to resolve the route to a peer"),
    SettingRow::number("DAPL_CM_ROUTE_RETRY_COUNT", "ofa", 15, 0, 1000, "Further attempts after that time has run out"),
    SettingRow::number("DAPL_CM_HANDSHAKE_TIME_MS", "ofa", 120000, 1, 86400000,
        "How long a peer may take to confirm an accept. The kernel gives up by itself after about 70 seconds of silence"),
    SettingRow::number("DAPL_CM_TOS", "ofa", 0, 0, 255, "Type of service of outgoing connections; 0 keeps the port's default"),
    SettingRow::ignored("DAPL_MAX_CM_RESPONSE_TIME", "ofa", "Had no effect in OFA dapl either"),
    SettingRow::ignored("DAPL_MAX_CM_RETRIES", "ofa", "Had no effect in OFA dapl either"),

    // Socket CM and UD CM
    SettingRow::number("DAPL_IB_GID_INDEX", "scm, ucm", std::nullopt, 0, 255,
        "Index of the GID to use. When unset: RoCE v2 first, then the adapter's IP address, then IPv4"),
    SettingRow::number("DAPL_IB_PKEY", "scm, ucm", 0, 0, 0xffff,
        "P_Key of the partition to use, which the port must have; 0 takes the first of which it is a full member"),
    SettingRow::number("DAPL_IB_SL", "scm, ucm", 0, 0, 15, "Service level"),
    SettingRow::number("DAPL_ACK_TIMER", "scm, ucm", std::nullopt, 0, 31,
        "A request is repeated after 4.096 us times two to this power, or the device's own ACK delay if that is longer. When unset: 18 on Ethernet, else 20"),
    SettingRow::number("DAPL_ACK_RETRY", "scm, ucm", 7, 0, 7, "How often an unacknowledged request is repeated; at most 6 on soft-RoCE"),
    SettingRow::number("DAPL_RNR_TIMER", "scm, ucm", 12, 0, 31,
        "InfiniBand's code for the pause before a send that found no receive is repeated; 12 is 0.64 ms"),
    SettingRow::number("DAPL_RNR_RETRY", "scm, ucm", 7, 0, 7, "How often such a send is repeated; 7 is for ever"),
    SettingRow::number("DAPL_GLOBAL_ROUTING", "scm, ucm", 0, 0, 1,
        "1 gives connections on InfiniBand a global route header; RoCE always has one"),
    SettingRow::number("DAPL_HOP_LIMIT", "scm, ucm", 255, 0, 255, "Hop limit in that header"),
    SettingRow::number("DAPL_TCLASS", "scm, ucm", 0, 0, 255, "Traffic class in that header"),
    SettingRow::text("DAPL_SCM_NETDEV", "scm",
        "Interface, IPv4 address or subnet that gives the adapter's address. When unset: the one that other hosts are likeliest to reach"),
    SettingRow::number("DAPL_SCM_HANDSHAKE_TIME_MS", "scm", 120000, 1, 86400000,
        "How long a peer may take over a handshake message. The time its consumer takes to accept does not count"),
    SettingRow::number("DAPL_SCM_SILENCE_S", "scm", 120, 0, 86400,
        "A connection breaks when the peer's host has not answered over TCP for this long; 0 is never. A connect tries five times"),
    SettingRow::number("DAPL_UCM_RETRY", "ucm", 10, 1, 255, "How often a request or a reply is sent in all"),
    SettingRow::number("DAPL_UCM_REP_TIME", "ucm", 800, 1, 600000,
        "First wait for a reply, in ms. Each further wait is twice as long, up to 512 times the first"),
    SettingRow::number("DAPL_UCM_RTU_TIME", "ucm", 800, 1, 600000, "First wait for the confirmation of a reply, in ms"),
    SettingRow::number("DAPL_UCM_DREQ_RETRY", "ucm", 7, 0, 254,
        "How often an unanswered disconnect is repeated. No call or event waits for the answer"),
    SettingRow::number("DAPL_UCM_DREP_TIME", "ucm", 200, 1, 600000, "First wait for the answer to a disconnect, in ms"),
    SettingRow::number("DAPL_UCM_WAIT_TIME", "ucm", 60000, 1000, 86400000,
        "How long a late copy of a finished request is recognised, in ms"),
    SettingRow::number("DAPL_UCM_QP_SIZE", "ucm", 2048, 16, 1048576,
        "Handshake messages that can wait to be read. Each takes 256 bytes of locked memory"),
    SettingRow::number("DAPL_NETWORK_PROCESS_NUM", "ucm", 0, 0, INT32_MAX, "Ranks in the job; 0 takes the product of the next two"),
    SettingRow::number("DAPL_NETWORK_NODES", "ucm", 32, 0, INT32_MAX, "Hosts in the job"),
    SettingRow::number("DAPL_NETWORK_PPN", "ucm", 32, 0, INT32_MAX, "Ranks on each host"),
    SettingRow::number("DAPL_NETWORK_TRESHOLD", "ucm", 1024, 0, INT32_MAX,
        "With more ranks, the defaults of the three first waits are 16000, 16000 and 400 ms, and that of DAPL_UCM_QP_SIZE is 5000"),
    SettingRow::ignored("DAPL_UCM_CQ_SIZE", "ucm", "Follows DAPL_UCM_QP_SIZE"),
    SettingRow::ignored("DAPL_UCM_TIMER", "ucm", "Timers are exact; there is no tick"),
    SettingRow::ignored("DAPL_UCM_TX_BURST", "ucm", "Messages that do not fit the send queue wait their turn"),
    SettingRow::ignored("DAPL_UCM_ENTRY_BITS", "ucm", "The table of connections grows as needed"),
    SettingRow::ignored("DAPL_UCM_ARRAY_BITS", "ucm", "The table of connections grows as needed"),

    // The software provider
    SettingRow::text("DAPL_SOFT_NETDEV", "soft",
        "Moves the software entries that are on loopback to this interface, address or subnet, or to auto, for a job across hosts"),
    SettingRow::number("DAPL_SOFT_SILENCE_S", "soft", 30, 1, 86400,
        "Seconds after which a TCP peer that answers nothing is reported as lost"),
    SettingRow::ignored("DAPL_SOFT_CROSS_COPY", "soft", "Nothing is copied across processes"),
};
// clang-format on

}  // namespace dapl
