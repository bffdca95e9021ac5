#pragma once

#include <memory>
#include <optional>

#include "dapl/net/socket.h"
#include "dapl/status/inspector.h"

namespace dapl {

// Answers `datinfo --pid` for one adapter, one caller at a time, and only this user's or root's.
//
// It works on the event thread, which may not wait for a lane. So it sends a Deferred to each lane in turn,
// with a few endpoints at a time, and a program that spins on that lane does the looking itself. Guarded by
// the control lock; only a consumer's call destroys it.
class StatusSocket {
 public:
  // Null if the system refuses the socket, which must not keep a job from running.
  static std::unique_ptr<StatusSocket> open(Adapter& adapter) noexcept;
  StatusSocket(Adapter& adapter, Descriptor listener);
  ~StatusSocket();

 private:
  // Until it has scheduled `visited_`, the sightings that it is for belong to its lane.
  struct Visit {
    Visit(const Lane& to, std::function<void()> action) : lane(to), step(lane, std::move(action)) {}

    const Lane lane;
    Deferred step;
  };

  void admit(Descriptor caller);
  void go_on() noexcept;
  void visit_next_lane();
  void begin_answer();
  void write_answer() noexcept;
  void hang_up() noexcept;

  Adapter& adapter_;
  Inspector inspector_{adapter_};
  Descriptor caller_;
  Inspector::Survey survey_;
  size_t next_sighting_ = 0;
  std::optional<Visit> visit_;
  Deferred visited_;
  Timer next_step_;
  std::string answer_;
  size_t written_ = 0;
  Watch room_;
  Timer patience_;
  Acceptor acceptor_;
};

}  // namespace dapl
