#include "dapl/status/status_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <cinttypes>

#include "dapl/adapter/adapter.h"
#include "dapl/base/log.h"
#include "dapl/endpoint/endpoint.h"

namespace dapl {
namespace {

constexpr size_t kSightingsPerVisit = 16;
constexpr int kStatusBacklog = 16;
// A caller that stops reading keeps the next one waiting this long.
constexpr std::chrono::seconds kPatienceWithReader{2};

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
  checked(listen(listener.get(), kStatusBacklog), "listen");
  return listener;
}

bool may_ask(const Descriptor& caller) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(caller.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

}  // namespace

std::unique_ptr<StatusSocket> StatusSocket::open(Adapter& adapter) noexcept try {
  return std::make_unique<StatusSocket>(adapter, listen_for_status());
} catch (const std::exception& error) {
  log(Log::Adapter, "%s: datinfo --pid will not see this adapter: %s", adapter.name(),
      cause_of(error).data());
  return nullptr;
}

StatusSocket::StatusSocket(Adapter& adapter, Descriptor listener)
    : adapter_(adapter),
      visited_(adapter.control(), [this] { next_step_.start({}); }),
      next_step_(adapter.loop(), [this] { go_on(); }),
      room_(adapter.loop(), [this] { write_answer(); }),
      patience_(adapter.loop(), [this] { hang_up(); }),
      acceptor_(adapter.loop(), std::move(listener),
                [this](Descriptor caller) { admit(std::move(caller)); }) {}

StatusSocket::~StatusSocket() {
  if (!visit_) return;
  const Guard guard(visit_->lane);
  visit_->step.cancel();
}

void StatusSocket::admit(Descriptor caller) {
  if (!may_ask(caller)) return;
  survey_ = inspector_.begin();
  next_sighting_ = 0;
  caller_ = std::move(caller);
  acceptor_.pause();
  next_step_.start({});
}

void StatusSocket::go_on() noexcept try {
  visit_.reset();
  next_sighting_ < survey_.sightings.size() ? visit_next_lane() : begin_answer();
} catch (const std::exception& error) {
  log(Log::Adapter, "%s: cannot answer datinfo --pid: %s", adapter_.name(), cause_of(error).data());
  hang_up();
}

void StatusSocket::visit_next_lane() {
  const auto lane_of = [this](size_t index) {
    const Endpoint* const endpoint = adapter_.find<Endpoint>(survey_.sightings[index].handle);
    return endpoint != nullptr ? &endpoint->lane() : nullptr;
  };
  const size_t first = next_sighting_++;
  const Lane* const lane = lane_of(first);
  if (lane == nullptr) return next_step_.start({});
  for (const size_t end = std::min(first + kSightingsPerVisit, survey_.sightings.size());
       next_sighting_ < end; ++next_sighting_) {
    if (const Lane* const other = lane_of(next_sighting_); other != nullptr && other->lock() != lane->lock())
      break;
  }

  const auto batch = std::span(survey_.sightings).subspan(first, next_sighting_ - first);
  visit_.emplace(*lane, [this, batch] {
    for (Inspector::Sighting& sighting : batch) Inspector::look(sighting, visit_->lane);
    visited_.schedule();
  });
  visit_->step.schedule();
}

void StatusSocket::begin_answer() {
  const status::Report report = inspector_.conclude(std::exchange(survey_, {}));
  answer_.assign(reinterpret_cast<const char*>(&report.adapter), sizeof report.adapter);
  answer_.append(reinterpret_cast<const char*>(report.endpoints.data()),
                 report.endpoints.size() * sizeof(status::EndpointRecord));
  written_ = 0;
  room_.start(caller_.get(), Watch::Interest::Write);
  patience_.start(kPatienceWithReader);
}

void StatusSocket::write_answer() noexcept {
  const ssize_t sent = send(caller_.get(), &answer_[written_], answer_.size() - written_, MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return;
  if (sent < 0 || (written_ += sent) == answer_.size()) return hang_up();
  patience_.start(kPatienceWithReader);
}

void StatusSocket::hang_up() noexcept {
  room_.stop();
  patience_.stop();
  caller_.reset();
  survey_ = {};
  std::string().swap(answer_);
  acceptor_.resume();
}

}  // namespace dapl
