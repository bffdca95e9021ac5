// Much data, late receives and slow peers, on each path.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <thread>

#include "test/support/process.h"
#include "test/support/remote_peer.h"

namespace soft_test {
namespace {

using namespace support;

struct Path {
  const char* name;
  const char* adapter;
};

std::vector<Path> paths() { return {{"Rings", "ofa-v2-soft"}, {"Tcp", "ofa-v2-soft-tcp"}}; }

void PrintTo(const Path& path, std::ostream* out) { *out << path.name; }

std::string path_name(const testing::TestParamInfo<Path>& path) { return path.param.name; }

class Load : public testing::TestWithParam<Path> {};

INSTANTIATE_TEST_SUITE_P(On, Load, testing::ValuesIn(paths()), path_name);

// One side of an exchange in which both send at once and read from each other.
//
// Each side has a block of noise that both can compute. Every message and every read is a different stretch
// of it, so each byte can be checked at the speed of memcmp. Receives are posted a few at a time, and only
// when all earlier ones are used up, so the sender runs into their absence again and again.
class Duplex {
 public:
#ifdef __SANITIZE_THREAD__
  static constexpr uint64_t kTotal = 1 << 26;  // it takes a minute over a gibibyte
#else
  static constexpr uint64_t kTotal = 1 << 30;
#endif
  static constexpr size_t kLargest = 3 << 20;
  static constexpr size_t kNoiseSize = 2 * kLargest;
  static constexpr size_t kDepth = 8;
  static constexpr size_t kSendsPerRead = 5;

  Duplex(const Host& host, uint64_t seed, uint64_t peer_seed)
      : side(host, {.buffer_size = kNoiseSize, .depth = kDepth}),
        peer_noise_(kNoiseSize),
        inbox_(host.zone, kDepth * kLargest),
        fetched_(host.zone, kDepth * kLargest) {
    make_noise(side.buffer, seed);
    make_noise(peer_noise_, peer_seed);
    for (uint64_t bytes = 0; bytes < kTotal; ++messages_) bytes += stretch(messages_).size;
  }

  void run(const DAT_RMR_TRIPLET& peer_buffer) {
    Clock::time_point last_event = Clock::now();
    while (received_ < messages_ || sent_ < messages_ || completed_ < requests_) {
      post_requests(peer_buffer);
      const bool reaped = reap_request();
      if (reap_receive() || reaped) {
        last_event = Clock::now();
      } else if (receives_ == received_ && received_ < messages_) {
        post_receives();
      } else if (microseconds_since(last_event) > event_timeout()) {
        fail("stuck after " + std::to_string(received_) + " messages");
      } else if (microseconds_since(last_event) > 100) {
        pause_for(50);
      }
    }
  }

  const Side side;

 private:
  struct Stretch {
    size_t offset;
    size_t size;
  };

  static uint64_t mix(uint64_t value) {
    value = (value + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 31) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 29;
  }

  static void make_noise(const Memory& memory, uint64_t seed) {
    auto* words = reinterpret_cast<uint64_t*>(memory.data());
    for (size_t i = 0; i < memory.size() / sizeof *words; ++i) words[i] = mix(seed << 32 | i);
  }

  // Sizes of every magnitude, from nothing up.
  static Stretch stretch(uint64_t number) {
    const uint64_t random = mix(number);
    return {static_cast<size_t>(random % kLargest),
            static_cast<size_t>((random >> 24) % kLargest >> (random >> 56) % 20)};
  }

  static bool is_read(uint64_t request) { return request % (kSendsPerRead + 1) == kSendsPerRead; }
  static size_t place_of(uint64_t number) { return number % kDepth * kLargest; }

  void post_requests(const DAT_RMR_TRIPLET& peer_buffer) {
    for (; sent_ < messages_ && requests_ - completed_ < kDepth; ++requests_) {
      const auto [offset, size] = stretch(is_read(requests_) ? requests_ : sent_++);
      if (is_read(requests_)) {
        const DAT_RMR_TRIPLET from{peer_buffer.virtual_address + offset, static_cast<DAT_SEG_LENGTH>(size),
                                   peer_buffer.rmr_context};
        side.ep.read(fetched_.local(place_of(requests_), size), from, requests_);
      } else {
        side.ep.send(side.buffer.local(offset, size), requests_);
      }
    }
  }

  void post_receives() {
    const uint64_t end = std::min(messages_, receives_ + 1 + mix(receives_) % kDepth);
    for (; receives_ < end; ++receives_)
      side.ep.receive(inbox_.local(place_of(receives_), kLargest), receives_);
  }

  // `number` is the cookie that must be next. False if there is no event.
  bool reap(const Evd& evd, uint64_t number, const Buffer* landed_in) const {
    const std::optional<DAT_EVENT> event = evd.dequeue();
    if (!event) return false;
    const DAT_DTO_COMPLETION_EVENT_DATA& data = event->event_data.dto_completion_event_data;
    if (data.status != DAT_DTO_SUCCESS || data.user_cookie.as_64 != number) fail("a wrong completion");
    const auto [offset, size] = stretch(number);
    if (landed_in != nullptr &&
        (data.transfered_length != size ||
         std::memcmp(landed_in->data() + place_of(number), peer_noise_.data() + offset, size) != 0)) {
      fail("transfer " + std::to_string(number) + " arrived changed");
    }
    return true;
  }

  bool reap_request() {
    return reap(side.requests, completed_, is_read(completed_) ? &fetched_ : nullptr) && ++completed_ != 0;
  }
  bool reap_receive() { return reap(side.receives, received_, &inbox_) && ++received_ != 0; }

  const Memory peer_noise_;
  const Buffer inbox_;
  const Buffer fetched_;
  uint64_t messages_ = 0;
  uint64_t sent_ = 0;
  uint64_t requests_ = 0;
  uint64_t completed_ = 0;
  uint64_t receives_ = 0;
  uint64_t received_ = 0;
};

CHILD_ROLE(duplex) {
  const Host host(argument);
  Duplex duplex(host, 2, 1);
  duplex.side.ep.connect(parent.hear<Contact>());
  duplex.side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  parent.tell(duplex.side.buffer.remote());
  duplex.run(parent.hear<DAT_RMR_TRIPLET>());
  parent.tell(true);
  parent.hear<bool>();
}

TEST_P(Load, AGibibyteEachWayWithReadsAndLateReceives) {
  Child child("duplex", GetParam().adapter);
  const Host host(GetParam().adapter);
  Duplex duplex(host, 1, 2);
  const Listener listener(host.ia);
  child.tell(listener.contact);
  duplex.side.ep.accept(listener.evd.expect_request());
  duplex.side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  child.tell(duplex.side.buffer.remote());
  duplex.run(child.hear<DAT_RMR_TRIPLET>());
  child.tell(child.hear<bool>());
  EXPECT_EQ(child.wait(), 0);
}

// Sends, writes and reads follow each other with no fence, and each read returns what was there at its turn.
TEST_P(Load, NothingOvertakesARead) {
  constexpr size_t kEach = RemotePeer::kBufferSize;
  constexpr unsigned kRounds = 12;
  const RemotePeer peer(GetParam().adapter);
  const Host host(GetParam().adapter);
  const Side side(host, {.buffer_size = kRounds * kEach, .depth = 2 * kRounds});
  const Buffer results(host.zone, kRounds * kEach);
  peer.connect_from(side);
  for (unsigned i = 0; i < kRounds; ++i) {
    side.buffer.fill(i + 1, i * kEach, kEach);
    if (i % 2 == 0) peer.receive(0, kEach, i);
  }
  for (unsigned i = 0; i < kRounds; ++i) {
    const DAT_LMR_TRIPLET data = side.buffer.local(i * kEach, kEach);
    i % 2 == 0 ? side.ep.send(data, i) : side.ep.write(data, peer.remote(), i);
    side.ep.read(results.local(i * kEach, kEach), peer.remote(), kRounds + i);
  }
  for (unsigned i = 0; i < kRounds; ++i) {
    side.requests.expect_completion(i);
    side.requests.expect_completion(kRounds + i);
    EXPECT_TRUE(results.holds(i + 1, i * kEach, kEach)) << i;
  }
}

// As NetPIPE and the MPI libraries do, the reader clears the flag that it has found. If a byte were stored
// twice, the flag would come back for a message that was never sent. The writes vary in size, and the reader
// sometimes dequeues and sometimes only watches.
void play_flag_ping_pong(const Side& side, const DAT_RMR_TRIPLET& peer_buffer, bool leads, uint64_t turns) {
  constexpr size_t kHalf = 4096;
  constexpr size_t kFlag = 2 * kHalf - sizeof(uint64_t);
  uint64_t completed = 0;
  const auto reap = [&] { completed += side.requests.dequeue() ? 1 : 0; };
  const auto await = [&](const auto& condition, bool dequeues) {
    const Clock::time_point start = Clock::now();
    for (unsigned spins = 1; !condition(); ++spins) {
      if (dequeues) reap();
      if (spins % 4096 != 0) continue;
      if (microseconds_since(start) > event_timeout()) fail("the ping-pong is stuck");
      std::this_thread::yield();
    }
  };
  const auto take = [&](uint64_t turn) {
    await([&] { return side.buffer.word(kFlag) != 0; }, turn % 4096 >= 16);
    if (side.buffer.word(kFlag) != turn) fail("a flag for a message that was never sent");
    side.buffer.set_word(kFlag, 0);
  };
  for (uint64_t turn = 1; turn <= turns; ++turn) {
    if (!leads) take(turn);
    const size_t size = turn % 16 == 0 ? kHalf : 8 * (1 + turn % 16);
    side.buffer.set_word(kHalf - sizeof(uint64_t), turn);
    side.ep.write(side.buffer.local(kHalf - size, size),
                  {peer_buffer.virtual_address + 2 * kHalf - size, static_cast<DAT_SEG_LENGTH>(size),
                   peer_buffer.rmr_context},
                  0);
    if (leads) take(turn);
    await([&] { return completed + 4 >= turn; }, true);
  }
  await([&] { return completed == turns; }, true);
  EXPECT_EQ(side.buffer.word(kFlag), 0U);
}

CHILD_ROLE(flag_clearer) {
  const Host host(argument);
  const Side side(host, {.buffer_size = 8192});
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  parent.tell(side.buffer.remote());
  const auto peer_buffer = parent.hear<DAT_RMR_TRIPLET>();
  play_flag_ping_pong(side, peer_buffer, false, parent.hear<uint64_t>());
  parent.hear<bool>();
}

TEST_P(Load, AFlagThatItsReaderClearsStaysClear) {
  Child child("flag_clearer", GetParam().adapter);
  const Host host(GetParam().adapter);
  const Side side(host, {.buffer_size = 8192});
  const Listener listener(host.ia);
  child.tell(listener.contact);
  side.ep.accept(listener.evd.expect_request());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto peer_buffer = child.hear<DAT_RMR_TRIPLET>();
  const bool in_memory = std::string(GetParam().name) == "Rings";
  const uint64_t turns = in_memory ? scaled(10'000, 50'000'000) : scaled(4000, 500'000);
  child.tell(side.buffer.remote());
  child.tell(turns);
  play_flag_ping_pong(side, peer_buffer, true, turns);
  child.tell(true);
  EXPECT_EQ(child.wait(), 0);
}

constexpr uint64_t kLastSends = 200;

// Polls for the messages, so that its own calls take them in, and dies before it can make another.
CHILD_ROLE(abrupt_receiver) {
  const Host host(argument);
  const Side side(host, {.depth = kLastSends, .evd_length = kLastSends});
  for (uint64_t i = 0; i < kLastSends; ++i) side.ep.receive(side.buffer.local(0, 8), i);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  parent.tell(side.buffer.remote(8, 8));
  for (uint64_t received = 0; received < kLastSends;) received += side.receives.dequeue() ? 1 : 0;
  _exit(0);
}

// Writes follow the last message, so the receiver dies with input unread.
TEST_P(Load, ASendSucceedsThoughItsReceiverDiesAtOnce) {
  constexpr DAT_COUNT kDepth = 2 * kLastSends;
  const Capture errors(STDERR_FILENO);
  const Host host(GetParam().adapter);
  for (int round = 0; round < scaled(10, 200); ++round) {
    Child child("abrupt_receiver", GetParam().adapter);
    const Side side(host, {.depth = kDepth, .evd_length = kDepth});
    const Listener listener(host.ia);
    child.tell(listener.contact);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    const auto target = child.hear<DAT_RMR_TRIPLET>();
    for (uint64_t i = 0; i < kLastSends; ++i) side.ep.send(side.buffer.local(0, 8), i);
    for (uint64_t i = kLastSends; i < kDepth; ++i) side.ep.write(side.buffer.local(0, 8), target, i);
    for (uint64_t i = 0; i < kLastSends; ++i) side.requests.expect_completion(i);
    EXPECT_EQ(child.wait(), 0);
  }
}

CHILD_ROLE(abrupt_echo) {
  const Host host(argument);
  const Side side(host, {.depth = kLastSends, .evd_length = kLastSends});
  for (uint64_t i = 0; i < kLastSends; ++i) side.ep.receive(side.buffer.local(0, 8), i);
  side.ep.connect(parent.hear<Contact>());
  side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  parent.tell(side.buffer.remote(8, 8));
  for (uint64_t received = 1;; ++received) {
    side.receives.next();
    if (received == kLastSends) _exit(0);
    side.ep.send(side.buffer.local(16, 8), received, DAT_COMPLETION_SUPPRESS_FLAG);
  }
}

// Here the acknowledgements have come to ride on the answers.
TEST_P(Load, ASendSucceedsThoughItsReceiverDiesInsteadOfAnswering) {
  const Capture errors(STDERR_FILENO);
  const Host host(GetParam().adapter);
  for (int round = 0; round < scaled(5, 200); ++round) {
    Child child("abrupt_echo", GetParam().adapter);
    const Side side(host);
    const Listener listener(host.ia);
    child.tell(listener.contact);
    side.ep.accept(listener.evd.expect_request());
    side.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    const auto target = child.hear<DAT_RMR_TRIPLET>();
    for (uint64_t i = 1; i < kLastSends; ++i) {
      side.ep.receive(side.buffer.local(8, 8), i);
      side.ep.send(side.buffer.local(0, 8), i, DAT_COMPLETION_SUPPRESS_FLAG);
      side.receives.expect_completion(i);
    }
    side.ep.send(side.buffer.local(0, 8), kLastSends);
    for (int i = 0; i < 8; ++i) side.ep.write(side.buffer.local(0, 8), target, 0);
    side.requests.expect_completion(kLastSends);
    EXPECT_EQ(child.wait(), 0);
  }
}

TEST_P(Load, APeerThatIsKilledIsLoggedAndOneThatDisconnectsIsNot) {
  const Capture errors(STDERR_FILENO);
  const Host host(GetParam().adapter);
  const Pair pair(host);
  pair.passive.ep.receive(pair.passive.buffer.local(), 1);
  disconnect(pair.active, pair.passive);
  EXPECT_EQ(errors.text(), "");

  RemotePeer peer(GetParam().adapter);
  const std::string pid = "pid " + std::to_string(peer.pid());
  const Side side(host);
  peer.connect_from(side);
  side.ep.receive(side.buffer.local(), 1);
  peer.kill();
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_TRUE(eventually([&] { return errors.text().find(pid) != std::string::npos; })) << errors.text();
}

// More queue pairs have work at once than one pass takes, while the receiver polls and while it does not.
TEST_P(Load, ManyConnectionsSpeakAtOnce) {
  constexpr int kConnections = 200;
  const Host senders(GetParam().adapter);
  const Host receivers(GetParam().adapter);
  std::deque<Pair> pairs;
  for (int i = 0; i < kConnections; ++i) pairs.emplace_back(senders, receivers);

  for (unsigned round = 1; round <= 6; ++round) {
    for (const Pair& pair : pairs) pair.passive.ep.receive(pair.passive.buffer.local(), round);
    for (const Pair& pair : pairs) {
      for (int i = 0; round % 2 == 0 && i < 16; ++i) ASSERT_FALSE(pair.passive.requests.dequeue());
      pair.active.buffer.fill(round);
    }
    for (const Pair& pair : pairs) pair.active.ep.send(pair.active.buffer.local(0, 100), round);
    for (const Pair& pair : pairs) {
      pair.active.requests.expect_completion(round);
      pair.passive.receives.expect_completion(round);
      EXPECT_TRUE(pair.passive.buffer.holds(round, 0, 100));
    }
  }
}

long page_faults_of_this_thread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

// Between untouched pages: two for each page, but 18 with the shadow memory of GCC 12's ThreadSanitizer.
long page_faults_of_copying(size_t size) {
  const Memory from(size);
  const Memory to(size);
  for (const Memory* memory : {&from, &to}) madvise(memory->data(), size, MADV_NOHUGEPAGE);
  const long before = page_faults_of_this_thread();
  std::memcpy(to.data(), from.data(), size);
  return page_faults_of_this_thread() - before;
}

// The writes come from pages that nobody has touched, so a thread's page faults show how much it has moved.
TEST_P(Load, ADequeueTakesOneShortStepHoweverMuchIsQueued) {
  constexpr size_t kConnections = 64;
  constexpr size_t kEach = 4 << 20;
  constexpr size_t kMostMovedPerCall = 4 << 20;  // a step and four handlers, each of about 512 KiB at most
  const long most_faults_per_call = page_faults_of_copying(kMostMovedPerCall);
  const Host writers(GetParam().adapter);
  const Host targets(GetParam().adapter);
  const Side shared(writers, {.buffer_size = kConnections * kEach, .evd_length = 2 * kConnections});
  madvise(shared.buffer.data(), shared.buffer.size(), MADV_NOHUGEPAGE);
  const Listener listener(targets.ia);
  std::deque<Side> far_ends;
  std::deque<Endpoint> endpoints;
  for (size_t i = 0; i < kConnections; ++i) {
    endpoints.emplace_back(writers.zone, shared.receives, shared.requests, shared.connection)
        .connect(listener.contact);
    far_ends.emplace_back(targets, SideOptions{.buffer_size = kEach})
        .ep.accept(listener.evd.expect_request());
    shared.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  for (size_t i = 0; i < kConnections; ++i)
    endpoints[i].write(shared.buffer.local(i * kEach, kEach), far_ends[i].buffer.remote(), i);
  const Clock::time_point start = Clock::now();
  for (size_t completed = 0; completed < kConnections;) {
    const long before = page_faults_of_this_thread();
    completed += shared.requests.dequeue() ? 1 : 0;
    ASSERT_LE(page_faults_of_this_thread() - before, most_faults_per_call);
    ASSERT_LT(microseconds_since(start), event_timeout());
  }
}

size_t resident_bytes_of(pid_t process) {
  size_t size = 0;
  size_t resident = 0;
  std::istringstream(read_file("/proc/" + std::to_string(process) + "/statm")) >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// This side has 64 MiB of sends waiting for receives at a peer.
class Backlog : public Load {
 protected:
  static constexpr size_t kSize = RemotePeer::kBufferSize;
  static constexpr int kSends = RemotePeer::kDepth;

  Backlog() {
    peer.connect_from(side);
    peer.fill(1, 0, kSize);
    side.buffer.fill(2);
    resident_before = resident_bytes() + resident_bytes_of(peer.pid());
    for (int i = 0; i < kSends; ++i) side.ep.send(side.buffer.local(), i);
  }

  RemotePeer peer{GetParam().adapter};
  const Host host{GetParam().adapter};
  const Side side{host, {.buffer_size = kSize, .depth = kSends}};
  size_t resident_before = 0;
};

INSTANTIATE_TEST_SUITE_P(On, Backlog, testing::ValuesIn(paths()), path_name);

TEST_P(Backlog, ASlowReceiverCostsNoMemory) {
  side.requests.expect_quiet();
  for (int i = 0; i < kSends; ++i) {
    // Sanitizers keep several bytes of shadow for each byte of the rings.
    ASSERT_LT(resident_bytes() + resident_bytes_of(peer.pid()), resident_before + kSends * kSize / 4);
    peer.receive(0, kSize, i);
    EXPECT_EQ(peer.next_receive().event_data.dto_completion_event_data.user_cookie.as_64,
              static_cast<uint64_t>(i));
    side.requests.expect_completion(i);
  }
  EXPECT_TRUE(peer.holds(2, 0, kSize));
}

TEST_P(Backlog, AcknowledgementsPassIt) {
  const Buffer inbox(host.zone, 100);
  side.ep.receive(inbox.local(), 7);
  peer.send(0, inbox.size(), 8);
  side.receives.expect_completion(7);
  EXPECT_EQ(peer.next_request().event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
  side.requests.expect_quiet();
}

TEST_P(Backlog, ADisconnectPassesIt) {
  side.ep.disconnect();
  EXPECT_EQ(peer.next_connection_event().event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
  for (int i = 0; i < kSends; ++i) side.requests.expect_completion(i, DAT_DTO_ERR_FLUSHED);
}

TEST_P(Backlog, ThePeersDeathFlushesIt) {
  peer.kill();
  side.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (int i = 0; i < kSends; ++i) side.requests.expect_completion(i, DAT_DTO_ERR_FLUSHED);
  side.connection.expect_quiet();
}

TEST_P(Load, AReadReplyPassesSendsThatHaveNoReceive) {
  const Host host(GetParam().adapter);
  const Pair pair(host, {.buffer_size = 4 << 20});
  pair.active.buffer.fill(3);
  for (int i = 0; i < 8; ++i) pair.active.ep.send(pair.active.buffer.local(), i);
  const Buffer source(host.zone, pair.passive.buffer.size());
  source.fill(4);
  pair.passive.ep.read(pair.passive.buffer.local(), source.remote(), 2);
  pair.passive.requests.expect_completion(2);
  EXPECT_TRUE(pair.passive.buffer.holds(4));
  pair.active.requests.expect_quiet();
}

}  // namespace
}  // namespace soft_test
