// A second process: this program, started again to play a role.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "test/support/check.h"

// Defines what a Child of this name does, given `parent` (a Channel) and `argument` (a string). The child
// exits with 0 when the body ends, and with 1 if it throws or a check in it fails.
#define CHILD_ROLE(name)                                                           \
  void name##_role(const ::support::Channel& parent, const std::string& argument); \
  const bool name##_is_registered = ::support::register_role(#name, name##_role);  \
  void name##_role([[maybe_unused]] const ::support::Channel& parent,              \
                   [[maybe_unused]] const std::string& argument)

namespace support {

// Carries plain values between a parent and its child.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  template <class T>
  void tell(const T& value, Where where = Where()) const {
    send_bytes(&value, sizeof value, where);
  }
  // Throws if the other process is gone or, in the parent, takes longer than event_timeout().
  template <class T>
  T hear(Where where = Where()) const {
    T value{};
    receive_bytes(&value, sizeof value, where);
    return value;
  }

 protected:
  void attach(int socket) { socket_ = socket; }

 private:
  void send_bytes(const void* data, size_t size, Where where) const;
  void receive_bytes(void* data, size_t size, Where where) const;

  int socket_;
};

// Killed, if it still runs, when this object or the thread that made it ends.
class Child : public Channel {
 public:
  // `environment` holds NAME=VALUE entries, which take precedence over this process's.
  Child(const std::string& role, const std::string& argument, std::vector<std::string> environment = {});
  ~Child();

  pid_t pid() const { return pid_; }
  // These two return once the process has died, or stopped.
  void kill();
  void stop() const;
  void resume() const;
  // Waits for the end. Gives the exit status, or 128 plus the number of the fatal signal.
  int wait(Where where = Where());

 private:
  pid_t pid_ = 0;  // Zero once reaped.
};

// As Child::wait, for a process that the test forked itself.
int wait_for_exit(pid_t pid, Where where = Where());

using Role = void (*)(const Channel& parent, const std::string& argument);
bool register_role(const char* name, Role role) noexcept;
// In a process started by Child, plays the role and exits. Otherwise returns.
void play_role_if_child(int argc, char** argv);

}  // namespace support
