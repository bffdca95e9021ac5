// The socket over which the two ends agree on what to measure. It is silent during a measurement.
#pragma once

#include <endian.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <utility>

namespace datperf {

class Control {
 public:
  static std::pair<Control, Control> make_pair();
  // Announces the port on standard error, then waits for one client.
  static Control accept_one(const std::string& address, uint16_t port);
  static Control connect_to(const std::string& host, uint16_t port);

  Control(Control&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Control() { close(); }
  void close();

  // A message is made of 64-bit words, which travel big-endian.
  template <typename Message>
  void send(const Message& message) const {
    auto words = std::bit_cast<Words<Message>>(message);
    for (uint64_t& word : words) word = htobe64(word);
    send_bytes(words.data(), sizeof words);
  }

  template <typename Message>
  Message receive() const {
    Words<Message> words;
    receive_bytes(words.data(), sizeof words);
    for (uint64_t& word : words) word = be64toh(word);
    return std::bit_cast<Message>(words);
  }

  template <typename Message>
  Message exchange(const Message& mine) const {
    send(mine);
    return receive<Message>();
  }

  void barrier() const { exchange(uint64_t{0}); }
  void send_bytes(const void* data, size_t size) const;
  void receive_bytes(void* data, size_t size) const;
  bool peer_has_closed() const;

 private:
  template <typename Message>
  using Words = std::array<uint64_t, sizeof(Message) / sizeof(uint64_t)>;

  explicit Control(int fd) : fd_(fd) {}
  void set_option(int level, int name) const;
  void tune_for_tcp() const;

  int fd_;
};

}  // namespace datperf
