#include "dapl/event/operation.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace dapl {
namespace {

DAT_IB_EXT_TYPE extension_type(uint8_t kind) {
  switch (kind) {
    case DAT_IB_DTO_RDMA_WRITE_IMMED: return DAT_IB_RDMA_WRITE_IMMED;
    case DAT_IB_DTO_RECV_IMMED: return DAT_IB_RDMA_WRITE_IMMED_DATA;
    case DAT_IB_DTO_FETCH_ADD: return DAT_IB_FETCH_AND_ADD;
    case DAT_IB_DTO_CMP_SWAP: return DAT_IB_CMP_AND_SWAP;
    case DAT_IB_DTO_SEND_UD: return DAT_IB_UD_SEND;
    case DAT_IB_DTO_RECV_UD: return DAT_IB_UD_RECV;
    default: return DAT_IB_RECV_IMMED_DATA;
  }
}

}  // namespace

void Operation::describe_extras(DAT_EVENT& event) const noexcept {
  const auto outcome = static_cast<Status>(status);
  if (kind == DAT_DTO_BIND_MW) {
    event.event_number = DAT_RMR_BIND_COMPLETION_EVENT;
    event.event_data.rmr_completion_event_data = {rmr, cookie, outcome};
  } else if (kind == DAT_DTO_RECEIVE_WITH_INVALIDATE) {
    event.event_data.dto_completion_event_data.rmr_context = value;
  } else if (kind >= DAT_DTO_EXTENSION_BASE) {
    event.event_number = static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT);
    DAT_IB_EXTENSION_EVENT_DATA extension{};
    extension.type = extension_type(kind);
    // As in OFA dapl, this holds the transfer's status, which its enumeration has no room for.
    const uint32_t transfer_status = outcome;
    std::memcpy(&extension.status, &transfer_status, sizeof extension.status);
    extension.val.immed.data = value;
    set_extension(event, extension);
  }
}

void OperationPool::reserve(size_t count) {
  if (count <= capacity_) return;
  decltype(blocks_)::value_type block;
  block.reserve(count - capacity_);
  capacity_ += blocks_.emplace_back(std::move(block)).capacity();
}

bool OperationPool::grow() noexcept {
  constexpr size_t kLeastGrowth = 64;
  try {
    if (first_unfilled_ == blocks_.size()) reserve(capacity_ + std::max(capacity_ / 2, kLeastGrowth));
  } catch (const std::bad_alloc&) {
    return false;
  }
  auto& block = blocks_[first_unfilled_];
  spare_ = &block.emplace_back();
  if (block.size() == block.capacity()) ++first_unfilled_;
  return true;
}

void OperationQueue::configure(OperationPool* pool, uint32_t depth, DAT_EP_HANDLE endpoint) noexcept {
  assert(idle() && unread_ == 0 && !has_room());
  pool_ = pool;
  endpoint_ = endpoint;
  room_to_grow_ = depth;
}

bool OperationQueue::return_spares() noexcept {
  constexpr int kSparesPerHold = 256;
  for (int i = 0; i < kSparesPerHold && has_room(); ++i)
    pool_->give_back(*std::exchange(spare_, static_cast<Operation*>(spare_->next)));
  return has_room();
}

bool OperationQueue::grow() noexcept {
  if (room_to_grow_ == 0 || !pool_->make_spare()) return false;
  --room_to_grow_;
  Operation& operation = pool_->take();
  operation.queue = this;
  operation.endpoint = endpoint_;
  operation.borrowed = false;
  release(operation);
  return true;
}

Operation& OperationQueue::withdraw_newest() noexcept {
  EvdEntry* previous = nullptr;
  for (uint32_t i = 1; i < posted(); ++i) previous = posted_.after(previous);
  return static_cast<Operation&>(posted_.erase_after(previous));
}

OperationQueue::Totals OperationQueue::survey(uint32_t most) const {
  Totals totals{.count = std::min(most, posted())};
  const Operation* each = nullptr;
  for (uint32_t i = 0; i < totals.count; ++i) {
    each = static_cast<const Operation*>(posted_.after(each));
    totals.suppressed += each->suppressed() ? 1 : 0;
    totals.bytes += each->length;
  }
  return totals;
}

const char* operation_name(uint8_t kind) {
  switch (kind) {
    case DAT_DTO_SEND: return "send";
    case DAT_DTO_RDMA_WRITE: return "RDMA write";
    case DAT_DTO_RDMA_READ: return "RDMA read";
    case DAT_DTO_BIND_MW: return "RMR bind";
    case DAT_IB_DTO_RDMA_WRITE_IMMED: return "RDMA write with immediate data";
    case DAT_IB_DTO_FETCH_ADD: return "fetch-and-add";
    case DAT_IB_DTO_CMP_SWAP: return "compare-and-swap";
    case DAT_IB_DTO_SEND_UD: return "datagram send";
    default: return "receive";
  }
}

const char* status_text(uint8_t status) {
  switch (status) {
    case DAT_DTO_ERR_FLUSHED: return "flushed, because the device has stopped the queue pair";
    case DAT_DTO_ERR_LOCAL_LENGTH: return "local length error; the buffer is shorter than the message";
    case DAT_DTO_ERR_LOCAL_EP: return "local endpoint error; the request does not fit this endpoint";
    case DAT_DTO_ERR_LOCAL_PROTECTION:
      return "local protection error; check the LMR's key, range, zone and privileges";
    case DAT_DTO_ERR_BAD_RESPONSE: return "bad response from the peer";
    case DAT_DTO_ERR_REMOTE_ACCESS:
      return "remote access error; check the remote key, range and privileges, and that it was not freed";
    case DAT_DTO_ERR_REMOTE_RESPONDER:
      return "the peer could not carry it out; check that its receive is long enough and registered";
    case DAT_DTO_ERR_TRANSPORT: return "transport error; the peer has died, or the path to it is down";
    case DAT_DTO_ERR_RECEIVER_NOT_READY: return "receiver not ready; the peer posted no receive in time";
    case DAT_RMR_OPERATION_FAILED: return "the device refused the memory window";
    default: return "device error";
  }
}

}  // namespace dapl
