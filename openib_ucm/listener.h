#pragma once

#include <unordered_map>

#include "dapl/seam/connection_manager.h"

namespace dapl::ucm {

// An adapter's listeners, by the low 16 bits of their qualifiers.
using Listeners = std::unordered_map<uint16_t, ListenerEvents*>;

// An entry in that table, which is all that listening takes here.
class UdListener final : public Listener {
 public:
  UdListener(Listeners& listeners, uint16_t port, ListenerEvents& events)
      : listeners_(listeners), port_(port) {
    listeners_.emplace(port, &events);
  }
  ~UdListener() override { listeners_.erase(port_); }

 private:
  Listeners& listeners_;
  uint16_t port_;
};

}  // namespace dapl::ucm
