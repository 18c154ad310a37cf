#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/executor/report.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/plan.h>

namespace nearhop {

struct Plan::State {
  void compile() {
    if (summary.recordings == 0) precision = autocast_dtype();
    const Autocast as_at_first(precision);
    replay.reset();
    constants = executor::Constants();
    executor::Trace trace = executor::record(function, executor::Constants());
    executor::Program& program = trace.program;
    summary = {.recordings = summary.recordings + 1};
    summary.unused = drop_unused(program);
    if (options.hoist) summary.hoisted_bytes = trace.constants.hoist(program);
    summary.unused += drop_unused(program);
    summary.hoisted = trace.constants.steps_computed();
    if (options.fuse) summary.fused = fuse(program);
    constants = std::move(trace.constants);
    replay = std::make_unique<executor::Replay>(std::move(program), options.profile);
  }

  const executor::Replay& last_run(std::string_view where) const {
    require(replay != nullptr, where, "the plan has not run yet");
    return *replay;
  }

  Function function;
  PlanOptions options;
  std::shared_ptr<executor::Workspace> workspace;
  executor::Constants constants = executor::Constants();
  std::unique_ptr<executor::Replay> replay{};
  PlanSummary summary{};
  DType precision = DType::kFloat32;
};

Plan::Plan(Function function, const PlanOptions& options) {
  require(function != nullptr, "plan", "function is empty");
  const Plan* const partner = options.share_memory_with;
  state_ = std::make_unique<State>(State{
      std::move(function), options,
      partner != nullptr ? partner->state_->workspace : std::make_shared<executor::Workspace>()});
}

Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

std::vector<Tensor> Plan::run() {
  executor::Recorder::forbid("runs another plan");
  check_interrupt();
  const NoCallbacks no_callbacks;
  State& state = *state_;
  if (!state.constants.still_hold() || state.replay == nullptr || !state.replay->still_holds()) {
    state.compile();
  }
  return state.replay->run(*state.workspace);
}

PlanSummary Plan::summary() const {
  const executor::Replay& replay = state_->last_run("summary");
  PlanSummary summary = state_->summary;
  summary.steps = std::ssize(replay.program().steps);
  summary.planned_bytes = replay.placement().bytes;
  for (const auto& [value, offset] : replay.placement().offsets) {
    summary.intermediate_bytes += value->bytes;
  }
  summary.scratch_bytes = state_->workspace->reserve_bytes();
  summary.graphs = replay.num_graphs();
  return summary;
}

std::string Plan::explain() const {
  const executor::Replay& replay = state_->last_run("explain");
  return executor::explain(replay, summary());
}

std::string Plan::profile() const {
  require(state_->options.profile, "profile", "the plan was made without the option profile");
  return executor::profile(state_->last_run("profile"));
}

}  // namespace nearhop
