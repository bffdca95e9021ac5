#include "openib/cm/ece.h"

#include "openib/verbs/optional_call.h"

namespace dapl::cm {
namespace {

// Laid out as ibv_ece.
struct EceOptions {
  uint32_t vendor;
  uint32_t options;
  uint32_t further_fields;
};

using OnQueuePair = int(ibv_qp*, EceOptions*);
using OnId = int(rdma_cm_id*, EceOptions*);

}  // namespace

void send_ece_options(rdma_cm_id* id, ibv_qp* queue_pair) noexcept {
  static auto* const query = verbs::optional_call<OnQueuePair>("ibv_query_ece");
  static auto* const send = verbs::optional_call<OnId>("rdma_set_local_ece");
  EceOptions ours{};
  if (query != nullptr && send != nullptr && query(queue_pair, &ours) == 0 && ours.vendor != 0)
    send(id, &ours);
}

bool apply_peers_ece_options(rdma_cm_id* id, ibv_qp* queue_pair) noexcept {
  static auto* const query = verbs::optional_call<OnId>("rdma_get_remote_ece");
  static auto* const apply = verbs::optional_call<OnQueuePair>("ibv_set_ece");
  EceOptions theirs{};
  return query != nullptr && apply != nullptr && query(id, &theirs) == 0 && theirs.vendor != 0 &&
         apply(queue_pair, &theirs) == 0;
}

}  // namespace dapl::cm
