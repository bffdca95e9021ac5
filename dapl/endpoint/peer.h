#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>

#include "dapl/event/entry.h"
#include "dapl/object/arguments.h"
#include "dapl/seam/connection_manager.h"

namespace dapl {

// Checks a call's private data. The size stands at `position` and the pointer after it.
inline PrivateData private_data_argument(DAT_COUNT size, const void* data, uint32_t limit, int position) {
  require_argument(size >= 0, position);
  if (static_cast<uint32_t>(size) > limit) {
    throw Error(invalid_argument(position),
                "%d bytes of private data are too many: this provider carries at most %u here; send less, or "
                "use another",
                size, limit);
  }
  require_argument(size == 0 || data != nullptr, position + 1);
  return {static_cast<const std::byte*>(data), static_cast<size_t>(size)};
}

// A copy of private data, for consumers to point into.
class StoredData {
 public:
  void assign(PrivateData data) {
    size_ = std::min(data.size(), bytes_.size());
    std::copy_n(data.begin(), size_, bytes_.begin());
  }
  PrivateData view() const { return {bytes_.data(), size_}; }
  DAT_COUNT size() const { return static_cast<DAT_COUNT>(size_); }
  void* pointer() { return size_ != 0 ? bytes_.data() : nullptr; }

 private:
  // Consumers cast it to their own structures, and some read past the size.
  alignas(std::max_align_t) std::array<std::byte, kMaxPrivateData> bytes_{};
  size_t size_ = 0;
};

// A connection event. The private data belongs to the endpoint, which the consumer may free, or connect anew,
// before it reads the event; the event then has none.
struct PrivateDataEvent final : NonDtoEvent {
  void read(DAT_EVENT& out) noexcept override {
    out = event;
    if (const std::shared_ptr<StoredData> alive = data.lock()) {
      out.event_data.connect_event_data.private_data_size = alive->size();
      out.event_data.connect_event_data.private_data = alive->pointer();
    }
  }

  std::weak_ptr<StoredData> data;
};

// A request that nobody has answered yet.
struct PendingRequest {
  std::unique_ptr<IncomingConnection> connection;
  Address peer;
  DAT_CONN_QUAL qualifier = 0;
  StoredData data;
  bool datagram = false;
};

}  // namespace dapl
