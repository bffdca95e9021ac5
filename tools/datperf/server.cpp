#include "tools/datperf/ends.h"
#include "tools/datperf/steps.h"

namespace datperf {
namespace {

void require(bool understood) {
  if (!understood) throw std::runtime_error("the client is not this version of datperf");
}

bool within(uint64_t value, uint64_t most) { return value >= 1 && value <= most; }

Plan receive_plan(const Control& control) {
  require(control.receive<uint64_t>() == kGreeting);
  const auto plan = control.receive<Plan>();
  require(within(plan.max_size, kMaxSize) && within(plan.window, kMaxWindow) &&
          plan.connections <= kMaxConnections);
  return plan;
}

const Step& checked_transfer(const Link& link, const Step& step) {
  require(within(step.size, link.plan().max_size) && within(step.count, kMaxIterations) &&
          step.operation <= Operation::Read);
  return step;
}

}  // namespace

void run_server(const Options& options, const Control& control) {
  Link link(options.adapter, Role::Server, receive_plan(control), control);
  link.establish();
  for (;;) {
    const auto step = control.receive<Step>();
    switch (step.kind) {
      case Step::Kind::Verify: verify(link, checked_transfer(link, step)); break;
      case Step::Kind::Latency: measure_latency(link, checked_transfer(link, step)); break;
      case Step::Kind::Bandwidth: measure_stream(link, checked_transfer(link, step)); break;
      case Step::Kind::Connect:
        require(step.count <= link.plan().connections && link.idle_connections().empty());
        open_connections(link, step);
        break;
      case Step::Kind::Disconnect: link.end_idle_connections(); break;
      case Step::Kind::Finish: return link.finish();
      default: require(false);
    }
  }
}

}  // namespace datperf
