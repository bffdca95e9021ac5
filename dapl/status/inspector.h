#pragma once

#include <unordered_map>

#include "dapl/endpoint/connection_state.h"
#include "dapl/seam/device.h"
#include "dapl/status/status.h"

namespace dapl {

class Adapter;
class Endpoint;

// Finds out what an adapter's endpoints are waiting for.
//
// Posts and polls keep no time and no note for this. Instead each look is compared with the one before: a
// request is stuck if it was the oldest then too and no byte has moved, and an EVD is unread if the number of
// calls on it is the same. So times are lower bounds, and grow with each look. Guarded by the control lock.
class Inspector {
 public:
  // One endpoint as it is now.
  struct Sighting {
    DAT_EP_HANDLE handle = DAT_HANDLE_NULL;
    bool complete = false;  // look() has filled in the rest
    status::EndpointRecord record;
    Clock::time_point began;  // of the connect or accept
    ConnectionState state = ConnectionState::Unconnected;
    DAT_EVENT_NUMBER closing_event = DAT_CONNECTION_EVENT_DISCONNECTED;
    Diagnosis diagnosis;
    bool awaits_completion = false;  // not all requests are suppressed
    bool oldest_is_send = false;
    uint64_t bytes_moved = 0;
    uint64_t evd_calls = 0;  // on the EVDs that hold its unread completions
  };
  struct Survey {
    status::AdapterRecord adapter;
    std::vector<Sighting> sightings;
  };

  // In seconds, each as far as has been seen.
  struct Ages {
    double handshake;
    double oldest_request;
    double without_progress;  // of the requests; 0 if there are none
    double without_receive;
    double evd_unread;
  };

  explicit Inspector(Adapter& adapter) : adapter_(adapter) {}

  // A report takes three steps: this, then look() for each sighting, then conclude().
  Survey begin() const;
  // Under a lane. Does nothing unless the endpoint is alive and in that lane.
  static void look(Sighting& sighting, const Lane& lane) noexcept;
  status::Report conclude(const Survey& survey);

 private:
  // A number that is watched for change.
  struct Observed {
    // Gives the seconds for which it has been seen to stay the same.
    double note(uint64_t now_value, Clock::time_point now);

    uint64_t value = 0;
    Clock::time_point since;
  };
  struct History {
    Ages note(const Sighting& sighting, Clock::time_point now);

    Observed oldest_request;
    Observed refused_message;
    Observed bytes_moved;
    Observed evd_calls;
    status::Traffic traffic;
  };

  Adapter& adapter_;
  std::unordered_map<DAT_EP_HANDLE, History> histories_;  // as of the last report
  status::Traffic last_traffic_;
  Clock::time_point last_report_;
};

}  // namespace dapl
