// Nothing that a post accepted waits for ever. A seed draws a number of connections that share their EVDs,
// and then a series of batches. In each batch both ends post requests, some sends find their receives only
// later, and each end awaits the outcome in a manner of its own. Every operation must complete, in order,
// with the right bytes.
//
// A failure names its seed and prints its batch. DAT_TEST_SEED=N DAT_TEST_ROUNDS=1 repeats those choices.
#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <sstream>
#include <thread>
#include <vector>

#include "test/conformance/sizes.h"
#include "test/support/adapter_test.h"
#include "test/support/background_call.h"
#include "test/support/names.h"
#include "test/support/rounds.h"

namespace support::model {
namespace {

constexpr size_t kWord = sizeof(uint64_t);
constexpr unsigned kMostConnections = 20;
// Long enough for a provider to treat the requests as a stream.
constexpr DAT_COUNT kLongestBatch = 150;

enum class Kind { Send, Write, Read, Add, Swap };
constexpr std::array kKindNames{"send", "write", "read", "add", "swap"};

// How an end awaits a batch. With WatchMemory it makes no call until all data for it has landed, and with
// NoCall until the other end has all its completions.
enum class Manner { Wait, Poll, WatchMemory, NoCall };
constexpr std::array kMannerNames{"waits", "polls", "watches memory", "makes no call"};

// Its data has the same offset in the buffers of both ends. The data ends on a word boundary, so that its
// last word can be watched, and a word that must stay zero follows.
struct Operation {
  bool is_atomic() const { return kind == Kind::Add || kind == Kind::Swap; }
  int target() const { return 1 - initiator; }
  // The end whose bytes move, and the end that gets them.
  int source() const { return kind == Kind::Send || kind == Kind::Write ? initiator : target(); }
  int sink() const { return 1 - source(); }
  size_t end() const { return offset + size; }

  unsigned number;  // The cookie, and the seed of the bytes.
  Kind kind;
  int initiator;
  size_t connection;
  size_t offset = 0;
  size_t size = kWord;
  bool suppressed = false;
  bool fenced = false;
  bool receive_is_late = false;
};

// An atomic operation finds the first in its word. An add adds the second, and a swap stores their sum.
uint64_t old_value(const Operation& operation) { return 0x0101'0101'0000'0000 + operation.number; }
constexpr uint64_t kAddend = 0x1'0000'0003;

struct Batch {
  std::vector<Operation> operations;
  std::array<Manner, 2> manners{};
  DAT_TIMEOUT lateness = 0;  // From the sender's last post to the late receives.
  size_t bytes = 0;          // Of each buffer.
};

std::string describe(const Batch& batch) {
  std::ostringstream text;
  text << "end 0 " << kMannerNames[static_cast<int>(batch.manners[0])] << ", end 1 "
       << kMannerNames[static_cast<int>(batch.manners[1])] << ", late receives come after " << batch.lateness
       << " us";
  for (const Operation& operation : batch.operations) {
    text << "\n  " << operation.number << ": end " << operation.initiator << ", connection "
         << operation.connection << ", " << kKindNames[static_cast<int>(operation.kind)] << " of "
         << operation.size << (operation.suppressed ? ", suppressed" : "")
         << (operation.fenced ? ", fenced" : "") << (operation.receive_is_late ? ", late receive" : "");
  }
  return text.str();
}

// Makes all the choices of one seed.
class Planner {
 public:
  Planner(unsigned seed, const Adapter& ia)
      : dice_(seed),
        connections_(1 + dice_.below(dice_.one_in(3) ? kMostConnections : 3)),
        has_atomics_(ia.supports(DAT_IB_ATTR_FETCH_AND_ADD) && ia.supports(DAT_IB_ATTR_CMP_AND_SWAP)),
        sends_wait_(ia.makes_sends_wait()) {}

  size_t connections() const { return connections_; }
  bool toss() { return dice_.one_in(2); }
  size_t buffer_size() const { return 2 * largest_ + kLongestBatch * (kSmall + 2 * kWord); }
  DAT_MEM_PRIV_FLAGS privileges() const {
    return has_atomics_ ? DAT_MEM_PRIV_ALL_FLAG | DAT_MEM_PRIV_EXTENSION_BASE : DAT_MEM_PRIV_ALL_FLAG;
  }

  Batch draw_batch() {
    Batch batch;
    for (Manner& manner : batch.manners) manner = static_cast<Manner>(dice_.below(kMannerNames.size()));
    if (batch.manners[0] == Manner::NoCall && batch.manners[1] == Manner::NoCall) {
      batch.manners[dice_.below(2)] = Manner::WatchMemory;
    }
    batch.lateness = std::array<DAT_TIMEOUT, 3>{0, 200, 3000}[dice_.below(3)];

    const bool stream = dice_.one_in(8);
    const unsigned length = stream ? kLongestBatch - dice_.below(kLongestBatch / 2) : 1 + dice_.below(10);
    const bool one_way = toss();
    int initiator = toss() ? 1 : 0;
    size_t connection = dice_.below(connections_);
    for (unsigned i = 0; i < length; ++i) {
      if (!one_way && toss()) initiator = 1 - initiator;
      if (dice_.one_in(stream ? 100 : 3)) connection = dice_.below(connections_);
      add(batch,
          {.number = next_number_++, .kind = draw_kind(), .initiator = initiator, .connection = connection},
          stream);
    }
    // Only a later completion tells that a suppressed request is over.
    std::array<std::array<bool, kMostConnections>, 2> followed{};
    for (auto operation = batch.operations.rbegin(); operation != batch.operations.rend(); ++operation) {
      if (std::exchange(followed[operation->initiator][operation->connection], true)) {
        operation->suppressed = dice_.one_in(4);
      }
    }
    return batch;
  }

 private:
  static constexpr size_t kSmall = 256;

  Kind draw_kind() {
    constexpr std::array kKinds{Kind::Send, Kind::Send, Kind::Send, Kind::Write, Kind::Write,
                                Kind::Read, Kind::Read, Kind::Add,  Kind::Swap};
    return kKinds[dice_.below(kKinds.size() - (has_atomics_ ? 0 : 2))];
  }

  void add(Batch& batch, Operation operation, bool stream) {
    if (!operation.is_atomic()) {
      const size_t listed = std::min(kTransferSizes[dice_.below(kTransferSizes.size())], largest_);
      const bool fits = batch.bytes + listed <= 2 * largest_;
      operation.size =
          fits && !dice_.one_in(4) && (!stream || dice_.one_in(20)) ? listed : 1 + dice_.below(kSmall);
    }
    batch.bytes += (operation.size + kWord - 1) / kWord * kWord;
    operation.offset = batch.bytes - operation.size;
    batch.bytes += kWord;
    operation.fenced = dice_.one_in(12);
    if (operation.kind == Kind::Send && sends_wait_) {
      // Receives are taken in order, so those behind a late one are late too.
      operation.receive_is_late = dice_.one_in(stream ? 60 : 3) ||
                                  std::ranges::any_of(batch.operations, [&](const Operation& earlier) {
                                    return earlier.receive_is_late &&
                                           earlier.initiator == operation.initiator &&
                                           earlier.connection == operation.connection;
                                  });
    }
    batch.operations.push_back(operation);
  }

  Dice dice_;
  const size_t connections_;
  const bool has_atomics_;
  const bool sends_wait_;
  const size_t largest_ = in_lab() ? 16 << 10 : kLargestTransfer;
  unsigned next_number_ = 1;
};

// One consumer, with all its connections. While a batch runs, only the end's own thread uses it, and the
// other end reads just its two flags.
class End {
 public:
  End(int index, const Host& host, Planner& planner)
      : index_(index),
        host_(host),
        buffer_(host.zone, planner.buffer_size(), planner.privileges()),
        connection_evd_(host.ia, DAT_EVD_CONNECTION_FLAG) {
    // Receives and requests have one EVD, or one each.
    for (int count = planner.toss() ? 1 : 2; count > 0; --count) {
      evds_.emplace_back(host.ia, DAT_EVD_DTO_FLAG, kLongestBatch);
    }
    const DAT_EP_ATTR attributes = endpoint_attributes(host.ia, kLongestBatch);
    for (size_t i = 0; i < planner.connections(); ++i) {
      endpoints_.emplace_back(host.zone, evds_.front(), evds_.back(), connection_evd_, &attributes);
    }
    queues_.resize(endpoints_.size());
  }

  void connect_to(const End& passive) const {
    const Listener listener(passive.host_.ia);
    for (size_t i = 0; i < endpoints_.size(); ++i) {
      endpoints_[i].connect(listener.contact);
      passive.endpoints_[i].accept(listener.evd.expect_request());
      connection_evd_.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      passive.connection_evd_.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
      if (!host_.ia.is_iwarp()) continue;
      // There the active side must send first.
      passive.endpoints_[i].receive(passive.buffer_.local(0, 1), 0);
      endpoints_[i].send(buffer_.local(0, 1), 0);
      evds_.back().expect_completion(0);
      passive.evds_.front().expect_completion(0);
    }
  }

  // Sets the memory up, notes what is to happen, and posts the receives that are not late.
  void prepare(const Batch& batch) {
    posted_ = finished_ = false;
    std::memset(buffer_.data(), 0, batch.bytes);
    for (const Operation& operation : batch.operations) {
      if (operation.source() == index_ && operation.is_atomic()) {
        buffer_.set_word(operation.offset, old_value(operation));
      } else if (operation.source() == index_) {
        buffer_.fill(operation.number, operation.offset, operation.size);
      }
      Queues& queues = queues_[operation.connection];
      if (operation.initiator == index_) {
        queues.requests.push_back(&operation);
      } else if (operation.kind == Kind::Send || operation.kind == Kind::Write) {
        queues.arrivals.push_back(&operation);
        if (operation.kind == Kind::Send && !operation.receive_is_late) post_receive(operation);
      }
    }
    show_order_to_sanitizer();
  }

  void run(const Batch& batch, const End& peer) {
    const Manner manner = batch.manners[index_];
    std::vector<const Operation*> late;
    for (const Operation& operation : batch.operations) {
      if (operation.initiator == index_) post_request(operation, peer.buffer_);
      if (operation.initiator != index_ && operation.receive_is_late) late.push_back(&operation);
    }
    posted_ = true;
    if (!late.empty()) {
      if (!eventually([&] { return peer.posted_.load(); })) fail("the other end's posts did not return");
      pass_time(manner, batch.lateness);
      for (const Operation* send : late) post_receive(*send);
    }

    if (manner == Manner::WatchMemory) watch(batch);
    if (manner == Manner::NoCall && !eventually([&] { return peer.finished_.load(); })) {
      fail(name() + " made no call, and the other end did not finish");
    }
    while (const Operation* awaited = first_awaited()) {
      const Evd& evd = awaited->initiator == index_ ? evds_.back() : evds_.front();
      if (!take(evd, manner == Manner::Wait, event_timeout())) {
        fail(name() + " got no completion for operation " + std::to_string(awaited->number));
      }
    }
    finished_ = true;
  }

  // Once both ends have run: each byte that the batch was to change is right, and its neighbours are
  // untouched.
  void check_memory(const Batch& batch) {
    show_order_to_sanitizer();
    for (const Operation& operation : batch.operations) {
      // On iWARP a write completes before it lands.
      if (host_.ia.is_iwarp() && operation.sink() == index_)
        eventually([&] { return has_landed(operation); });
      if (operation.sink() == index_) expect_landed(operation, "at the end of the batch");
      if (operation.source() == index_ && operation.is_atomic()) {
        EXPECT_EQ(buffer_.word(operation.offset), old_value(operation) + kAddend) << operation.number;
      }
      const size_t padding = operation.offset % kWord;
      EXPECT_TRUE(buffer_.is_zero(operation.offset - padding, padding) && buffer_.word(operation.end()) == 0)
          << name() << " has stray bytes beside operation " << operation.number;
    }
    for (Queues& queues : queues_) queues.arrivals.clear();
  }

  void expect_no_more_events() const {
    for (const Evd& evd : evds_) EXPECT_FALSE(evd.dequeue()) << name();
    EXPECT_FALSE(connection_evd_.dequeue()) << name();
  }

 private:
  // What is yet to be seen on one connection, oldest first.
  struct Queues {
    std::deque<const Operation*> requests;
    std::deque<const Operation*> arrivals;  // The other end's sends and writes.
  };

  std::string name() const { return "end " + std::to_string(index_); }

  void show_order_to_sanitizer() const {
    for (const Endpoint& ep : endpoints_) ep.show_order_to_sanitizer();
  }

  // With room for the word behind the data, which the message must not reach.
  void post_receive(const Operation& send) const {
    endpoints_[send.connection].receive(buffer_.local(send.offset, send.size + kWord), send.number);
  }

  void post_request(const Operation& operation, const Buffer& peer_buffer) const {
    const Endpoint& ep = endpoints_[operation.connection];
    DAT_LMR_TRIPLET local = buffer_.local(operation.offset, operation.size);
    DAT_RMR_TRIPLET remote = peer_buffer.remote(operation.offset, operation.size);
    const DAT_COMPLETION_FLAGS flags =
        (operation.suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG) |
        (operation.fenced ? DAT_COMPLETION_BARRIER_FENCE_FLAG : DAT_COMPLETION_DEFAULT_FLAG);
    const uint64_t old = old_value(operation);
    switch (operation.kind) {
      case Kind::Send: ep.send(local, operation.number, flags); break;
      case Kind::Write: ep.write(local, remote, operation.number, flags); break;
      case Kind::Read: ep.read(local, remote, operation.number, flags); break;
      case Kind::Add:
        MUST(dat_ib_post_fetch_and_add(ep, kAddend, &local, cookie(operation.number), &remote, flags));
        break;
      case Kind::Swap:
        MUST(dat_ib_post_cmp_and_swap(ep, old, old + kAddend, &local, cookie(operation.number), &remote,
                                      flags));
        break;
    }
  }

  void pass_time(Manner manner, DAT_TIMEOUT time) {
    const auto start = Clock::now();
    for (uint64_t passed = 0; passed < time; passed = microseconds_since(start)) {
      const auto left = static_cast<DAT_TIMEOUT>(time - passed);
      if (manner == Manner::Wait || manner == Manner::Poll) {
        take(evds_.front(), manner == Manner::Wait, left);
      } else {
        pause_for(left);
      }
    }
  }

  // Only a whole last word of a send or a write is promised to be stored at once.
  void watch(const Batch& batch) const {
    for (const Operation& operation : batch.operations) {
      if (operation.initiator == index_ || operation.sink() != index_ || operation.size < kWord) continue;
      if (!eventually([&] { return buffer_.word(operation.end() - kWord) != 0; })) {
        fail(name() + " watched memory, and operation " + std::to_string(operation.number) + " did not land");
      }
    }
  }

  const Operation* first_awaited() const {
    const Operation* first = nullptr;
    const auto consider = [&](const Operation* operation) {
      if (first == nullptr || operation->number < first->number) first = operation;
    };
    for (const Queues& queues : queues_) {
      if (!queues.requests.empty()) consider(queues.requests.front());
      const auto send = std::ranges::find(queues.arrivals, Kind::Send, &Operation::kind);
      if (send != queues.arrivals.end()) consider(*send);
    }
    return first;
  }

  // Checks the next event, if one comes in time.
  bool take(const Evd& evd, bool waiting, DAT_TIMEOUT timeout) {
    DAT_EVENT event{};
    DAT_RETURN result = DAT_SUCCESS;
    if (waiting) {
      DAT_COUNT remaining = 0;
      result = dat_evd_wait(evd, timeout, 1, &event, &remaining);
    } else {
      const auto start = Clock::now();
      while (DAT_GET_TYPE(result = dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY) {
        if (microseconds_since(start) > timeout) return false;
        std::this_thread::yield();
      }
    }
    if (DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED) return false;
    must(waiting ? "dat_evd_wait" : "dat_evd_dequeue", result);
    check_completion(event);
    return true;
  }

  // A completion also vouches for the suppressed requests, or the peer's writes, that came before it.
  void check_completion(const DAT_EVENT& event) {
    const auto& completion = event.event_data.dto_completion_event_data;
    const auto ep = std::ranges::find(endpoints_, completion.ep_handle, &Endpoint::get);
    if (ep == endpoints_.end() || completion.status != DAT_DTO_SUCCESS) {
      fail(name() + " got " + describe_event(event));
    }
    const bool is_receive = completion.operation == DAT_DTO_RECEIVE;
    Queues& queues = queues_[ep - endpoints_.begin()];
    auto& queue = is_receive ? queues.arrivals : queues.requests;
    while (!queue.empty()) {
      const Operation& operation = *queue.front();
      queue.pop_front();
      const bool has_event = is_receive ? operation.kind == Kind::Send : !operation.suppressed;
      if (has_event && completion.user_cookie.as_64 != operation.number) break;
      if (operation.sink() == index_) expect_landed(operation, "at " + describe_event(event));
      if (!has_event) continue;
      EXPECT_EQ(+event.event_number, operation.is_atomic() ? +DAT_IB_DTO_EVENT : +DAT_DTO_COMPLETION_EVENT);
      EXPECT_TRUE(!is_receive || completion.transfered_length == operation.size) << describe_event(event);
      return;
    }
    fail(name() + " got, out of order, " + describe_event(event));
  }

  bool has_landed(const Operation& operation) const {
    return operation.is_atomic() ? buffer_.word(operation.offset) == old_value(operation)
                                 : buffer_.holds(operation.number, operation.offset, operation.size);
  }

  void expect_landed(const Operation& operation, const std::string& when) const {
    EXPECT_TRUE(has_landed(operation))
        << name() << " has wrong bytes of operation " << operation.number << " " << when;
  }

  const int index_;
  const Host& host_;
  Buffer buffer_;
  Evd connection_evd_;
  std::vector<Evd> evds_;  // The first takes receives, and the last requests.
  std::vector<Endpoint> endpoints_;
  std::vector<Queues> queues_;
  std::atomic<bool> posted_ = false;
  std::atomic<bool> finished_ = false;
};

ADAPTER_SUITE(Model, HostTest);

TEST_P(Model, EveryAcceptedOperationCompletesInOrderWithTheRightBytes) {
  const Host other_host(adapter_name());
  const unsigned first_seed = number_in_environment("DAT_TEST_SEED").value_or(1);
  const unsigned seeds = rounds(in_lab() ? scaled(3, 30) : scaled(20, 1000));
  for (unsigned seed = first_seed; seed < first_seed + seeds; ++seed) {
    SCOPED_TRACE("DAT_TEST_SEED=" + std::to_string(seed));
    Planner planner(seed, ia);
    End active(0, host, planner);
    End passive(1, other_host, planner);
    active.connect_to(passive);
    for (int count = 0; count < 12; ++count) {
      const Batch batch = planner.draw_batch();
      active.prepare(batch);
      passive.prepare(batch);
      {
        const Worker first([&] { active.run(batch, passive); });
        const Worker second([&] { passive.run(batch, active); });
      }
      if (!HasFailure()) active.check_memory(batch);
      if (!HasFailure()) passive.check_memory(batch);
      ASSERT_FALSE(HasFailure()) << "in batch " << count << " on " << planner.connections()
                                 << " connections: " << describe(batch);
    }
    active.expect_no_more_events();
    passive.expect_no_more_events();
  }
}

}  // namespace
}  // namespace support::model
