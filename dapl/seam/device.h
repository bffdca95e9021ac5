// The device half of a provider: memory, queues, posting and polling.
//
// Rules for both halves of the seam (loop/lane.h explains the locks):
//  - [lane] marks a call that is made with its object's lane held. It may be on a consumer's fast path.
//  - Every other call to a provider, destructors included, is made with the control lock held and no lane.
//    Slow commands to the device belong there, so that posts and polls go on meanwhile. Such a call may take
//    a lane with a Guard, to change what posts and polls read.
//  - The *Events interfaces never throw, and never call the reporter back while it reports. So a provider may
//    report from anywhere: a handler, poll(), or the post that the report is about. A report without a mark
//    may be made under the control lock or the object's lane.
//  - A call that can fail throws Error or std::bad_alloc and changes nothing.
//  - The core checks handles, arguments, states, limits and queue depths, and destroys children first.
//  - Posting and polling do not throw, allocate only to hold what the device has no room for, and run with
//    thread cancellation enabled, so they must reach no cancellation point (use syscall(), or
//    NoCancellation). All other calls run with it disabled.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dapl/base/clock.h"
#include "dapl/base/cpu.h"
#include "dapl/loop/lane.h"
#include "dapl/seam/counters.h"

namespace dapl {

using Status = DAT_DTO_COMPLETION_STATUS;
using Segments = std::span<const DAT_LMR_TRIPLET>;  // valid only during the post; laid out as ibv_sge
using Privileges = uint32_t;                        // DAT_MEM_PRIV_* and DAT_IB_MEM_PRIV_REMOTE_ATOMIC

inline constexpr uint32_t kCompletionFlags =
    DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;

// Something that a device can refuse to give up. The core calls destroy(), and deletes the object if that
// does not throw. On an abrupt close or a failed create it only deletes, so the destructor does its best.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
  virtual void destroy() {}
  // What a post or a poll passes to the driver, if anything. The core keeps it beside the handle.
  virtual void* driver_object() const noexcept { return nullptr; }
};

class QueuePair;

class ProtectionDomain : public Resource {};

// Once destroyed, nothing remote touches the memory. destroy() may release the control lock while it
// works.
class MemoryRegion : public Resource {
 public:
  virtual uint32_t local_key() const = 0;
  virtual uint32_t remote_key() const = 0;
};

// After a failed bind it is deleted without destroy(), perhaps on the event thread.
class MemoryWindow : public Resource {
 public:
  // False if the window is bound in such a way that this queue pair cannot bind it anew.
  virtual bool can_be_bound_through(const QueuePair& /*queue_pair*/) const { return true; }
};

// A window of Endpoint scope works only through the queue pair that bound it, whose peer may invalidate it.
enum class WindowScope { Zone, Endpoint };

// The way to a datagram peer.
class AddressHandle : public Resource {
 public:
  // What consumers are shown and pass back: the ibv_ah. Distinct for each AddressHandle.
  virtual void* native() const = 0;
};

class CompletionQueueEvents {
 public:
  virtual void overrun() noexcept = 0;

  // [lane] Between these two calls, which nest, completions are polled as they happen even if no consumer
  // asks: for a device that has work which only a poll moves on. The first can throw.
  virtual void start_background_polling() = 0;
  virtual void stop_background_polling() noexcept = 0;

 protected:
  ~CompletionQueueEvents() = default;
};

enum class Polled : uint8_t {
  Drained,    // nothing more is at hand
  Moving,     // the same, but this call moved data, so a waiter does well to go on polling
  More,       // another call may find completions that this one has not reported
  HandedOut,  // it made one the consumer's event: see Evd::dequeue()
};

// Completions go straight to the QueuePairEvents they belong to; the core stores them. A device that holds
// them until polled keeps room for all that its queue pairs can have outstanding, so it never overruns.
//
// A queue shares a lane with its queue pairs, and so with their other queues. While no queue pair uses it,
// the core may move it to another lane.
class CompletionQueue : public Resource, public CacheAligned {
 public:
  // [lane] Does a bounded batch of work: some tens of microseconds at most.
  virtual Polled poll() noexcept = 0;

  // [lane] Nobody is going to poll: make descriptor() readable at the next completion. If there is a
  // descriptor, the core polls once more after arming.
  virtual void arm() noexcept = 0;
  // [lane] Nobody waits any more. For a device whose arming lasts beyond one completion.
  virtual void disarm() noexcept {}

  // [lane] -1 if the device's own handlers report completions whenever nobody polls, or once it is gone.
  virtual int descriptor() const noexcept = 0;

  // [lane] Consumes what made descriptor() readable, if anything did.
  virtual void acknowledge() noexcept = 0;

  // [lane] How long a waiter should poll in vain before it arms and sleeps: some tens of microseconds.
  virtual Clock::duration spin_time() const noexcept = 0;
};

class SharedQueueEvents {
 public:
  virtual void limit_reached() noexcept = 0;
  virtual void failed() noexcept = 0;

 protected:
  ~SharedQueueEvents() = default;
};

// Names one receive posted to a shared queue. Aligned, so a device may borrow its low three bits.
struct SharedReceive;

class SharedQueue : public Resource, public CacheAligned {
 public:
  // [lane]
  virtual DAT_RETURN post(Segments segments, SharedReceive* receive) noexcept = 0;
  virtual void resize(uint32_t depth) = 0;
  // Report limit_reached(), once, when an arrival leaves fewer than `limit` receives. 0 disarms.
  virtual void set_limit(uint32_t limit) = 0;
};

// How a receive ended.
struct Arrival {
  enum class Kind : uint8_t { Send, SendWithInvalidate, SendWithImmediate, WriteWithImmediate };

  Status status = DAT_DTO_SUCCESS;
  uint32_t length = 0;
  uint32_t value = 0;  // the immediate, never byte-swapped, or the invalidated key
  Kind kind = Kind::Send;
};

// Every request is reported, in the order posted; the core hides the suppressed ones. After any status but
// success the core ends the connection and flushes what is left by itself, so a device need not report
// flushes. Once it has, it ignores request_done() and receive_done().
class QueuePairEvents {
 public:
  // [lane] These two are about the oldest one outstanding.
  virtual void request_done(Status status) noexcept = 0;
  virtual void receive_done(const Arrival& arrival) noexcept = 0;
  // [lane] May be called until the queue pair is destroyed, to give back a buffer that it took.
  virtual void shared_receive_done(SharedReceive* receive, const Arrival& arrival) noexcept = 0;
  // [lane] The queue pair has failed, and no completion need say so. `cause` goes to the log. Ignored after
  // halt().
  virtual void failed(const char* cause) noexcept = 0;
  // [lane] Data has arrived before the end of the handshake (COMM_EST).
  virtual void data_arrived() noexcept = 0;

 protected:
  ~QueuePairEvents() = default;
};

// Any request but a plain send. Fields that the opcode does not use are zero.
struct Request {
  enum class Opcode : uint8_t {
    Write,
    WriteWithImmediate,
    Read,
    SendWithInvalidate,
    FetchAndAdd,
    CompareAndSwap,
    Datagram,
  };

  Opcode opcode;
  uint32_t flags;  // DAT_COMPLETION_*: SUPPRESS and BARRIER_FENCE concern a device
  Segments segments;
  uint32_t length;      // of all segments
  uint32_t remote_key;  // or the key to invalidate, or a datagram's queue pair number
  uint64_t remote_address;
  uint64_t operand;  // the immediate, the addend, or the value to compare with
  uint64_t swap;
  const AddressHandle* destination;
};

// A null region unbinds the window.
struct Binding {
  MemoryWindow& window;
  MemoryRegion* region;
  uint64_t address;
  uint64_t length;
  Privileges privileges;
  uint32_t flags;
  bool was_bound;  // and not invalidated by the peer since
};

// What a device knows of a connected queue pair, for `datinfo --pid`. The texts are never freed.
struct Diagnosis {
  const char* path = "verbs";
  const char* no_better_path = "";     // the reason, unless this is the best one
  const char* stall_reason = nullptr;  // what keeps the oldest request, should it turn out to be stuck
  bool refused = false;                // the peer has no receive for the oldest request
  bool lacks_receive = false;          // a message of the peer's is waiting for one
};

// Serves one connection; resetting an endpoint makes a new one. Receives may be posted from the start,
// requests once connected. A datagram queue pair is ready from the start.
// A post that returns an error has posted nothing and reported nothing about itself.
class QueuePair : public Resource, public CacheAligned {
 public:
  // [lane]
  virtual DAT_RETURN receive(Segments segments) noexcept = 0;
  virtual DAT_RETURN send(Segments segments, uint32_t length, uint32_t flags) noexcept = 0;
  virtual DAT_RETURN post(const Request& request) noexcept = 0;
  // [lane, and the control lock] A request like the others. Gives the window's new key at once; the old one
  // dies when it executes.
  virtual DAT_RETURN bind(const Binding& binding, uint32_t& key) noexcept = 0;

  // [lane] The core wants to know when the request queue is empty. A device that reports suppressed requests
  // only together with a later one must now report them without waiting for another post.
  virtual void report_all_requests() noexcept {}

  // [lane] For a graceful disconnect, which gives up on a queue that makes no progress. A number that changes
  // whenever bytes of a request move, if the device can see that; and, if it cannot, how long a healthy
  // connection may take to complete requests of this many bytes.
  virtual uint64_t bytes_moved() const noexcept { return 0; }
  virtual Clock::duration time_to_complete(uint32_t /*length*/) const noexcept { return {}; }

  // [lane] While connected. It may complete requests.
  virtual Diagnosis diagnose() noexcept { return {}; }

  // A queue pair is stopped for good in three steps, none of which waits for the peer. One that has never
  // been connected and holds no operation may be destroyed without them. [lane, and the control lock] No post
  // follows. Drops what has not begun. Called once.
  virtual void halt() noexcept = 0;
  // The slow command that stops the device, if there is one. Called once, perhaps on the event thread.
  virtual void move_to_error() noexcept {}
  // [lane, and the control lock] Reports what has completed, and lets others have the lane between batches.
  // True once nothing more can succeed and no buffer will be touched; the core asks again and again.
  virtual bool drain(Guard& /*guard*/) noexcept { return true; }
  // [lane] Devices omit some flushes, so the core stops asking once it has asked for this long.
  virtual Clock::duration time_to_flush() const noexcept { return {}; }
};

struct QueuePairSpec {
  ProtectionDomain* domain = nullptr;
  CompletionQueue* request_queue = nullptr;  // null: no request will be posted
  CompletionQueue* receive_queue = nullptr;  // null: no receive will be posted
  SharedQueue* shared_queue = nullptr;
  uint32_t request_depth = 0;
  uint32_t receive_depth = 0;
  uint32_t request_segments = 0;
  uint32_t receive_segments = 0;
  bool datagram = false;

  bool operator==(const QueuePairSpec&) const = default;
};

// Reported under the control lock.
class DeviceEvents {
 public:
  // The port went down or was reconfigured. Connections may survive it.
  virtual void port_disturbed(const char* cause) noexcept = 0;
  // The device is dead or gone. The core breaks every connection; closing must still work.
  virtual void device_failed(const char* cause) noexcept = 0;

 protected:
  ~DeviceEvents() = default;
};

using NamedAttributes = std::vector<std::pair<std::string, std::string>>;

struct DeviceInfo {
  // Vendor, versions and every limit, all usable. The core fills in the adapter's name and address, the
  // extension fields and the attribute lists. max_srqs 0: no shared queues. max_rmrs 0: no windows.
  DAT_IA_ATTR limits{};
  uint32_t datagram_size = 0;  // the largest payload
  // What these two kinds of queue can reach, where that is less than `limits` allow a connected endpoint.
  DAT_COUNT datagram_depth = INT32_MAX;
  DAT_COUNT shared_queue_segments = INT32_MAX;
  bool atomics = false;
  bool immediate_data = false;
  bool zone_windows = false;
  bool endpoint_windows = false;  // and send-with-invalidate
  // A peer's disconnect travels apart from its acknowledgements, and may arrive before the last of them.
  bool disconnect_overtakes = false;

  // The values of the DAT_IB_* attributes.
  std::string device_name;
  std::string node_guid;
  std::string gid;
  uint32_t port_number = 1;
  uint32_t mtu = 0;
  bool data_in_order = false;  // a consumer may watch a transfer's last bytes
  NamedAttributes further_attributes;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // DAT_IB_PORT_STATUS as it is now. The text is never freed.
  virtual const char* port_status() const noexcept { return "ACTIVE"; }

  // Begins to use the event thread. Never called on an adapter that is only being queried.
  virtual void start() = 0;

  virtual std::unique_ptr<ProtectionDomain> create_domain() = 0;
  // May release the control lock while it works. Windows can be bound to any region.
  virtual std::unique_ptr<MemoryRegion> register_memory(ProtectionDomain& domain, void* address,
                                                        size_t length, Privileges privileges) = 0;
  virtual std::unique_ptr<MemoryWindow> create_window(ProtectionDomain& domain, WindowScope scope) = 0;
  // In these three, `lane` and `events` outlive the object. `expected_depth` is only a hint.
  virtual std::unique_ptr<CompletionQueue> create_completion_queue(uint32_t expected_depth, const Lane& lane,
                                                                   CompletionQueueEvents& events) = 0;
  virtual std::unique_ptr<SharedQueue> create_shared_queue(ProtectionDomain& domain, uint32_t depth,
                                                           uint32_t segments, const Lane& lane,
                                                           SharedQueueEvents& events) = 0;
  // The queues of `spec` are in `lane` already.
  virtual std::unique_ptr<QueuePair> create_queue_pair(const QueuePairSpec& spec, const Lane& lane,
                                                       QueuePairEvents& events) = 0;

  // Stores the running totals of the DCNT_IA_LNK_* and DCNT_IA_DIAG_* counters that the port keeps.
  virtual void read_port_counters(CounterValues& /*totals*/) const {}
};

}  // namespace dapl
