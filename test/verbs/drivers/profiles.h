// What nine drivers of RDMA hardware do differently, as read in the source of rdma-core 65 and Linux 6.12.
// profile_calls.cpp makes the lab's device behave so. A limit that comes from firmware has its usual value,
// and none can exceed that of the device underneath.
#pragma once

#include <climits>
#include <cstdint>
#include <string_view>

namespace drivers {

// What ibv_cq::cqe says, for a queue that holds as many entries as were asked for.
enum class ReportedSize { AsAsked, OneMore, Double };
enum class Resize { Works, Refused, Crashes };
enum class Windows { None, ClaimedButAbsent, Type1, Both, BothWithoutLimit };
// What a post returns when it is refused.
enum class Refusal { Errno, MinusErrno };

struct Profile {
  std::string_view name;
  uint32_t vendor;
  bool iwarp = false;  // it runs on siw, and the others on soft-RoCE

  int queue_depth = INT_MAX;
  uint32_t send_queue_bytes = UINT32_MAX;  // mlx5 refuses its own depth when the requests are large
  int segments = INT_MAX;
  int read_segments = INT_MAX;
  uint32_t inline_size = 0;
  bool takes_any_inline_size = false;  // and answers with inline_size
  int reads_in = 16;
  int reads_out = 16;
  uint32_t message_size = 1U << 30;
  int completions = INT_MAX;

  Windows windows = Windows::None;
  bool atomics = false;
  bool datagrams = false;
  bool shared_queues = false;
  bool thread_domains = false;
  bool data_in_order = false;  // says so for a queue pair in RTS

  ReportedSize reported_size = ReportedSize::AsAsked;
  Resize resize = Resize::Refused;
  Refusal refusal = Refusal::Errno;
  bool discards_completions = false;  // of a queue pair that is destroyed
  bool checks_mtu = false;
  bool reset_is_final = false;
  bool solicited_events = true;
  bool sends_first_inline_segment_only = false;
  bool blames_oldest_unreported_request =
      false;  // for a failure, even if that one was unsignalled and succeeded
};

// clang-format off
inline constexpr Profile kProfiles[] = {
    {.name = "mlx5", .vendor = 0x02c9, .queue_depth = 32768, .send_queue_bytes = 2 << 20, .segments = 30,
     .inline_size = 512, .windows = Windows::Both, .atomics = true, .datagrams = true, .shared_queues = true,
     .thread_domains = true, .data_in_order = true, .resize = Resize::Works, .discards_completions = true},
    {.name = "mlx4", .vendor = 0x02c9, .queue_depth = 16351, .segments = 32, .read_segments = 30,
     .inline_size = 512, .reads_out = 128, .windows = Windows::BothWithoutLimit, .atomics = true, .datagrams = true,
     .shared_queues = true, .resize = Resize::Works, .discards_completions = true},
    {.name = "irdma-e810", .vendor = 0x8086, .queue_depth = 4063, .segments = 13, .inline_size = 101,
     .reads_in = 127, .reads_out = 255, .message_size = INT32_MAX, .windows = Windows::Type1, .datagrams = true,
     .resize = Resize::Works, .discards_completions = true, .reset_is_final = true,
     .sends_first_inline_segment_only = true, .blames_oldest_unreported_request = true},
    {.name = "irdma-x722", .vendor = 0x8086, .iwarp = true, .queue_depth = 895, .segments = 3, .read_segments = 1,
     .inline_size = 48, .reads_in = 63, .reads_out = 127, .message_size = INT32_MAX, .discards_completions = true,
     .sends_first_inline_segment_only = true},
    {.name = "bnxt_re", .vendor = 0x14e4, .queue_depth = 4351, .segments = 6, .inline_size = 96, .reads_in = 126,
     .reads_out = 126, .windows = Windows::ClaimedButAbsent, .atomics = true, .datagrams = true, .shared_queues = true,
     .reported_size = ReportedSize::Double, .resize = Resize::Crashes, .refusal = Refusal::MinusErrno,
     .discards_completions = true, .checks_mtu = true, .blames_oldest_unreported_request = true},
    {.name = "cxgb4", .vendor = 0x1425, .iwarp = true, .queue_depth = 8179, .segments = 4, .read_segments = 1,
     .inline_size = 64, .reads_in = 32, .reads_out = 32, .message_size = UINT32_MAX, .completions = 65518,
     .windows = Windows::ClaimedButAbsent, .shared_queues = true, .refusal = Refusal::MinusErrno,
     .discards_completions = true, .solicited_events = false},
    {.name = "qedr", .vendor = 0x1077, .queue_depth = 32767, .segments = 4, .inline_size = 256,
     .message_size = 1U << 31, .atomics = true, .shared_queues = true, .reported_size = ReportedSize::OneMore,
     .refusal = Refusal::MinusErrno},
    {.name = "hns", .vendor = 0x19e5, .queue_depth = 32768, .inline_size = 32, .takes_any_inline_size = true,
     .message_size = 1U << 31, .atomics = true, .shared_queues = true, .thread_domains = true,
     .discards_completions = true, .checks_mtu = true},
    {.name = "hfi1", .vendor = 0x1175, .queue_depth = 16383, .takes_any_inline_size = true, .reads_out = 255,
     .message_size = 1U << 31, .atomics = true, .datagrams = true, .shared_queues = true, .resize = Resize::Works},
};
// clang-format on

// How many queue pairs have been made in a thread domain.
int queue_pairs_in_thread_domains();

}  // namespace drivers
