#include "dapl/status/status_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <cinttypes>
#include <type_traits>
#include <utility>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"

namespace dapl {
namespace {

// A client that stops reading keeps the next one waiting this long.
constexpr std::chrono::seconds kStatusWriteTimeout{2};

Descriptor listen_for_status() {
  sockaddr_un name{.sun_family = AF_UNIX};
  const int size = std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "%s%d/%" PRIx64,
                                 status::kSocketPrefix.data(), getpid(),
                                 static_cast<uint64_t>(Clock::now().time_since_epoch().count()));
  Descriptor listener = stream_socket(AF_UNIX);
  if (!listener) throw system_error("socket", errno);
  checked(bind(listener.get(), reinterpret_cast<const sockaddr*>(&name),
               offsetof(sockaddr_un, sun_path) + 1 + size),
          "bind");
  checked(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

bool may_ask(const Descriptor& client) {
  const std::optional<uid_t> user = user_of_unix_peer(client);
  return user == 0U || user == geteuid();
}

template <class Record>
void append_records(std::string& bytes, const Record* records, size_t count) {
  static_assert(std::has_unique_object_representations_v<Record>, "padding could hold anything");
  if (count != 0) bytes.append(reinterpret_cast<const char*>(records), count * sizeof(Record));
}

}  // namespace

std::unique_ptr<StatusSocket> StatusSocket::open(Adapter& adapter) noexcept try {
  return std::make_unique<StatusSocket>(adapter, listen_for_status());
} catch (const std::exception& error) {
  log(Log::Adapter, "%s: datinfo will not see this adapter: %s", adapter.name(), cause_of(error).data());
  return nullptr;
}

StatusSocket::StatusSocket(Adapter& adapter, Descriptor listener)
    : adapter_(adapter),
      next_batch_(adapter.loop(), [this] { continue_snapshot(); }),
      room_(adapter.loop(), [this] { write_answer(); }),
      write_timeout_(adapter.loop(), [this] { close_client(); }),
      acceptor_(adapter.loop(), std::move(listener),
                [this](Descriptor client) { admit(std::move(client)); }) {}

void StatusSocket::admit(Descriptor client) {
  if (!may_ask(client)) return;
  taker_.emplace(adapter_);
  client_ = std::move(client);
  acceptor_.pause();
  next_batch_.start({});
}

void StatusSocket::continue_snapshot() noexcept try {
  if (!taker_->take_some()) return next_batch_.start({});
  begin_answer(taker_->snapshot());
  taker_.reset();
} catch (const std::exception& error) {
  log(Log::Adapter, "%s: cannot answer datinfo: %s", adapter_.name(), cause_of(error).data());
  close_client();
}

void StatusSocket::begin_answer(status::Snapshot& snapshot) {
  const Clock::time_point now = Clock::now();
  if (std::exchange(progress_, snapshot.adapter.progress) != snapshot.adapter.progress) progress_seen_ = now;
  snapshot.adapter.quiet_nanoseconds = std::chrono::nanoseconds(now - progress_seen_).count();

  append_records(answer_, &snapshot.adapter, 1);
  append_records(answer_, snapshot.evds.data(), snapshot.evds.size());
  append_records(answer_, snapshot.endpoints.data(), snapshot.endpoints.size());
  written_ = 0;
  room_.start(client_.get(), Watch::Interest::Write);
  write_timeout_.start(kStatusWriteTimeout);
}

void StatusSocket::write_answer() noexcept {
  const ssize_t sent = send(client_.get(), &answer_[written_], answer_.size() - written_, MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return;
  if (sent < 0 || (written_ += sent) == answer_.size()) return close_client();
  write_timeout_.start(kStatusWriteTimeout);
}

void StatusSocket::close_client() noexcept {
  room_.stop();
  write_timeout_.stop();
  client_.reset();
  taker_.reset();
  std::string().swap(answer_);
  acceptor_.resume();
}

}  // namespace dapl
