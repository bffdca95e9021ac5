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

const Step& checked_transfer(const Side& side, const Step& step) {
  const bool may_be_atomic = step.kind == Step::Kind::Latency || step.kind == Step::Kind::Bandwidth;
  require(within(step.size, side.plan().max_size) && within(step.count, kMaxIterations) &&
          step.operation <= (may_be_atomic ? Operation::CompareSwap : Operation::Read));
  return step;
}

}  // namespace

void run_server(const Options& options, const Control& control) {
  Side side(options.adapter, Role::Server, receive_plan(control), control);
  side.establish();
  for (;;) {
    const auto step = control.receive<Step>();
    switch (step.kind) {
      case Step::Kind::Verify: verify(side, checked_transfer(side, step)); break;
      case Step::Kind::Latency:
      case Step::Kind::LatencyDequeuing:
      case Step::Kind::LatencyAfterDequeuing: measure_latency(side, checked_transfer(side, step)); break;
      case Step::Kind::Bandwidth:
      case Step::Kind::BandwidthTouching: measure_stream(side, checked_transfer(side, step)); break;
      case Step::Kind::TwoWay:
      case Step::Kind::TwoWayTouching: measure_two_way(side, checked_transfer(side, step)); break;
      case Step::Kind::Connect:
        require(step.count <= side.plan().connections && side.idle_connections().empty());
        open_connections(side, step);
        break;
      case Step::Kind::Disconnect: side.end_idle_connections(); break;
      case Step::Kind::Finish: return side.finish();
      default: require(false);
    }
  }
}

}  // namespace datperf
