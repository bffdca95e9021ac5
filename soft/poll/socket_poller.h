// Who moves the data of queue pairs on TCP: rule 7 of docs/architecture.md.
#pragma once

#include "soft/poll/services.h"
#include "soft/protocol/transport.h"
#include "soft/tcp/socket_set.h"
#include "soft/tcp/tcp_channel.h"

namespace dapl::soft {

// A queue pair's socket, and what its poller keeps about it.
class PolledSocket : public CacheAligned, public ListHook<PolledSocket>, SocketSet::Entry {
 public:
  PolledSocket(Transport& transport, const Lane& lane, Descriptor socket, std::chrono::seconds silence_limit)
      : transport_(transport), channel_(lane, std::move(socket), silence_limit) {}

  TcpChannel& channel() { return channel_; }
  const TcpChannel& channel() const { return channel_; }

 private:
  friend class SocketPoller;

  Transport& transport_;
  TcpChannel channel_;
  uint32_t ack_delay_ = 0;  // polls since the last input, while an acknowledgement waits
};

// Guarded by the lane of its queue pairs.
class SocketPoller {
 public:
  SocketPoller(PollerServices& services, Loop& loop, const Lane& lane)
      : sockets_(loop, lane, [this] { serve(); }), services_(services) {}

  bool empty() const { return sockets_.empty(); }
  // If these two throw, they have changed nothing.
  void add(PolledSocket& socket);
  void absorb(SocketPoller& other);
  void remove(PolledSocket& socket) noexcept;

  // A consumer's calls. poll() needs a socket, and is true if anything moved.
  bool poll() noexcept;
  // The transport has something new to send.
  void send(PolledSocket& socket) noexcept;
  // A consumer is about to sleep, or relies on a CNO; or none does any more.
  void arm() noexcept;
  void disarm() noexcept { armed_ = false; }

  // Handlers.
  void serve() noexcept;
  void watchdog() noexcept;

 private:
  struct Moved {
    bool input = false;
    bool transfer = false;  // that input was more than an acknowledgement
    bool output = false;
  };

  Moved pass() noexcept;
  void visit(PolledSocket& socket, Moved& moved) noexcept;
  void follow_up(PolledSocket& socket) noexcept;
  void enqueue(PolledSocket& socket) noexcept;
  void count_traffic(uint32_t bytes) noexcept;
  void begin_stream_if_busy() noexcept;
  void end_stream() noexcept;

  SocketSet sockets_;
  List<PolledSocket, PolledSocket> work_;  // the sockets that the next pass visits, ready or not
  PollerServices& services_;
  bool armed_ = false;
  bool streaming_ = false;  // the event thread leaves the sockets to the consumer's polls

  const PolledSocket* last_with_input_ = nullptr;
  uint32_t idle_polls_ = 0;  // since the last input

  Clock::time_point counted_since_;
  uint32_t traffic_ =
      0;  // since then: the posts and visits that moved something, the large ones several times
  bool polled_ = false;  // since then
  StreamBackOff back_off_;
};

}  // namespace dapl::soft
