// Decides who moves an adapter's data: a consumer that is polling, or else the event thread.
//
// Queue pairs with recent traffic are "hot" and looked at in every pass. The others are parked and cost
// nothing until their channel wakes them: a ring through its bell, a socket through the epoll set.
#pragma once

#include "dapl/loop/loop.h"
#include "soft/shm/bells.h"
#include "soft/tcp/socket_set.h"

namespace dapl::soft {

class Pollable : public ListHook<Pollable> {
 public:
  // As Link::advance. May take the object off the hot list.
  virtual bool advance(bool patient) noexcept = 0;
  // False if there is work already.
  virtual bool park() noexcept = 0;

 protected:
  ~Pollable() = default;

  uint32_t polls_before_parking_ = 0;

 private:
  friend class Progress;
  uint32_t last_active_ = 0;  // by Progress::looks_
};

class Progress {
 public:
  explicit Progress(Loop& loop);
  void start();

  Loop& loop() const { return loop_; }
  Bells& bells() { return bells_; }
  SocketSet& sockets() { return sockets_; }

  // A consumer found too few events. True if anything moved.
  bool poll() noexcept;
  // A consumer that looks once after each post is not polling.
  void note_post() noexcept { empty_polls_ = 0; }
  // The consumer is going to sleep.
  void hand_over() noexcept;
  int polls_before_sleep() const noexcept;

  // `pollable` has work for the next pass.
  void schedule(Pollable& pollable) noexcept;
  // The same on the event thread, which makes that pass at once.
  void serve(Pollable& pollable) noexcept;

 private:
  void heat(Pollable& pollable) noexcept;
  void begin_polling() noexcept;
  void answer_bells() noexcept;
  void check_sockets() noexcept;
  bool pass(bool patient) noexcept;
  void serve_all() noexcept;
  void check_on_consumer() noexcept;

  Loop& loop_;
  Bells bells_;
  SocketSet sockets_;
  List<Pollable, Pollable> hot_;

  bool polling_ = false;
  uint32_t empty_polls_ = 0;  // in a row, while not polling
  uint32_t activity_ = 0;     // since the last check on the consumer
  uint32_t passes_ = 0;
  uint32_t looks_ = 0;  // at any queue pair: the more are hot, the sooner an idle one is parked

  Watch socket_watch_;  // stopped while polling, so that traffic does not wake the event thread
  Timer next_pass_;     // runs whenever something is hot and nobody polls
  Timer next_check_;    // runs while polling
};

}  // namespace dapl::soft
