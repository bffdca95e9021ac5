// datperf: latency, message rate, bandwidth and connection costs of any uDAPL 2.0 library.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tools/datperf/ends.h"
#include "tools/datperf/error.h"
#include "tools/datperf/options.h"
#include "tools/datperf/process.h"

namespace datperf {
namespace {

template <typename Body>
int report_failure(const char* speaker, Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", speaker, error.what());
    return EXIT_FAILURE;
  }
}

int serve_parent(const Options& options, const Control& control) {
  try {
    if (!options.cpus.empty()) pin_to_cpu(options.cpus.back());
    run_server(options, control);
    return EXIT_SUCCESS;
  } catch (const PeerStopped&) {
    return EXIT_FAILURE;  // The parent has said why.
  }
}

// Forks before any adapter is open, which not every library would survive.
int run_both_ends(const Options& options) {
  std::pair<Control, Control> ends = Control::make_pair();
  const pid_t server = fork();
  if (server < 0) throw_errno("fork");
  if (server == 0) {
    ends.first.close();
    return report_failure("datperf server", [&] { return serve_parent(options, ends.second); });
  }

  ends.second.close();
  const int client_status = report_failure("datperf", [&] {
    if (!options.cpus.empty()) pin_to_cpu(options.cpus.front());
    run_client(options, ends.first);
    return EXIT_SUCCESS;
  });
  ends.first.close();

  int server_status = 0;
  if (waitpid(server, &server_status, 0) < 0) throw_errno("waitpid");
  if (WIFSIGNALED(server_status)) {
    std::fprintf(stderr, "datperf server: %s\n", strsignal(WTERMSIG(server_status)));
  }
  return server_status == 0 ? client_status : EXIT_FAILURE;
}

int run(const Options& options) {
  raise_descriptor_limit();
  if (options.server.empty() && options.listen_address.empty()) return run_both_ends(options);

  if (!options.cpus.empty()) pin_to_cpu(options.cpus.front());
  if (options.server.empty()) {
    run_server(options, Control::accept_one(options.listen_address, options.port));
  } else {
    run_client(options, Control::connect_to(options.server, options.port));
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace datperf

int main(int argc, char** argv) {
  return datperf::report_failure("datperf", [&] {
    const auto parsed = datperf::parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    return datperf::run(std::get<datperf::Options>(parsed));
  });
}
