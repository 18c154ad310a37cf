#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/executor/replay.h>
#include <nearhop/engine/gpu/launch_graph.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/stream.h>

#include <chrono>

namespace nearhop::executor {
namespace {

thread_local bool replaying = false;

class ReplayScope {
 public:
  explicit ReplayScope(const Context& context)
      : scope_(context), was_replaying_(std::exchange(replaying, true)) {}
  ReplayScope(const ReplayScope&) = delete;
  ReplayScope& operator=(const ReplayScope&) = delete;
  ~ReplayScope() { replaying = was_replaying_; }

 private:
  ContextScope scope_;
  bool was_replaying_;
};

// Gradients outlast a run, so they cannot be in the workspace.
Placement place(const Program& program) {
  for (const LeafGradient& gradient : program.gradients) {
    const Tensor& grad = gradient.grad;
    if (is_unplaced(grad)) grad.storage()->allocate(default_allocator(grad.device()));
  }
  return Placement(program);
}

bool updates_a_parameter(const Step& step) {
  return std::ranges::any_of(step.outputs, [](const Tensor& output) {
    return output.defined() && output.storage()->is_parameter;
  });
}

}  // namespace

bool is_replaying() { return replaying; }

Replay::Replay(Program program, bool is_timed)
    : program_(std::move(program)),
      device_(program_.device()),
      feeds_(std::move(program_.feeds), device_),
      placement_(place(program_)),
      handed_out_(program_.results.size()),
      seconds_(is_timed ? program_.steps.size() : 0) {
  Values seen;
  const auto note = [&](const Tensor& tensor) {
    if (!tensor.defined() || is_unplaced(tensor) || !seen.insert(value_of(tensor)).second) return;
    operands_.emplace_back(value_of(tensor), tensor.storage()->times_replaced);
  };
  for (const Tensor& result : program_.results) note(result);
  for (const Step& step : program_.steps) {
    step.for_each_operand(note);
    for (const Tensor& output : step.outputs) {
      if (!is_unplaced(output)) written_.push_back(value_of(output));
    }
  }
  const auto update = std::ranges::find_if(program_.steps, updates_a_parameter);
  steps_before_update_ = update - program_.steps.begin();
  feeds_before_update_ = feeds_.count_for({program_.steps.begin(), update});
}

bool Replay::still_holds() const {
  return std::ranges::all_of(program_.gradients, &LeafGradient::still_holds) &&
         std::ranges::all_of(operands_, [](const auto& operand) {
           return operand.first->times_replaced == operand.second;
         });
}

std::vector<Tensor> Replay::run(Workspace& workspace) {
  bind(workspace);
  const Context context(Context::current(device_).stream(), workspace);
  if (device_.is_cpu() && seconds_.empty()) {
    run_on_cpu(context, workspace);
  } else {
    const Uninterruptible whole_run;
    feeds_.renew();
    const ReplayScope scope(context);
    if (seconds_.empty()) {
      run_on_gpu(context, workspace);
    } else {
      run_timed(context, workspace);
    }
  }
  ++runs_;
  for (const LeafGradient& left : program_.gradients) left.leaf.autograd().grad = left.grad;
  return hand_out();
}

void Replay::bind(Workspace& workspace) {
  workspace.prepare(device_, placement_.bytes);
  if (std::exchange(generation_, workspace.generation()) == workspace.generation()) return;
  for (const auto& [value, offset] : placement_.offsets) value->data = workspace.results() + offset;
  needs_host_.clear();
  stretches_.clear();
}

void Replay::run_step(std::int64_t index, const Context& context, Workspace& workspace) {
  Step& step = program_.steps[index];
  workspace.begin_step(placement_.gaps[index]);
  step.run(context);
  require<Error>(!workspace.has_lent_memory(), step.label,
                 "this op kept its scratch memory; make what must last inside run_lasting()");
}

// A run can be interrupted until it first changes a parameter. The optimiser's feeds count its
// steps, so they are filled only then.
void Replay::run_on_cpu(const Context& context, Workspace& workspace) {
  const auto run_steps = [&](std::int64_t begin, std::int64_t end) {
    const ReplayScope scope(context);
    for (std::int64_t i = begin; i < end; ++i) run_step(i, context, workspace);
  };
  feeds_.renew_first(feeds_before_update_);
  run_steps(0, steps_before_update_);
  const Uninterruptible whole_update;
  feeds_.renew_after(feeds_before_update_);
  run_steps(steps_before_update_, std::ssize(program_.steps));
}

void Replay::run_timed(const Context& context, Workspace& workspace) {
  if (runs_ == 1) std::ranges::fill(seconds_, 0);
  synchronize(device_);
  for (std::int64_t i = 0; i < std::ssize(seconds_); ++i) {
    const auto start = std::chrono::steady_clock::now();
    run_step(i, context, workspace);
    synchronize(device_);
    seconds_[i] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

// The first run prepares graphs and sizes the scratch memory. The next shows which steps still need
// the host, and the one after that captures the rest.
void Replay::run_on_gpu(const Context& context, Workspace& workspace) {
  if constexpr (kHasGpu) {
    if (stretches_.empty() && !needs_host_.empty()) capture(needs_host_, context, workspace);
    std::int64_t index = 0;
    for (const Stretch& stretch : stretches_) {
      if (stretch.graph != nullptr) {
        stretch.graph->launch(context.stream());
      } else {
        run_step(index, context, workspace);
      }
      index = stretch.end;
    }
    if (!stretches_.empty()) {
      // A graph's launch passes none of the host code that counts edits.
      for (Storage* const value : written_) ++value->version;
      return;
    }
    std::vector<bool> needs_host;
    for (; index < std::ssize(program_.steps); ++index) {
      const std::int64_t before = gpu::uncapturable_calls();
      run_step(index, context, workspace);
      needs_host.push_back(gpu::uncapturable_calls() != before);
    }
    if (runs_ > 0 && gpu::has_launch_graphs()) needs_host_ = std::move(needs_host);
  }
}

void Replay::capture([[maybe_unused]] const std::vector<bool>& needs_host,
                     [[maybe_unused]] const Context& context,
                     [[maybe_unused]] Workspace& workspace) {
  if constexpr (kHasGpu) {
    std::vector<Stretch> stretches;
    for (std::int64_t begin = 0; begin < std::ssize(needs_host); begin = stretches.back().end) {
      if (needs_host[begin]) {
        stretches.push_back({begin + 1, nullptr});
        continue;
      }
      const std::int64_t end =
          std::find(needs_host.begin() + begin, needs_host.end(), true) - needs_host.begin();
      const auto launch = [&](Stream stream) {
        const Context capturing(stream, workspace);
        const ContextScope scope(capturing);
        for (std::int64_t i = begin; i < end; ++i) run_step(i, capturing, workspace);
      };
      stretches.push_back(
          {end, std::make_shared<const gpu::LaunchGraph>(context.stream(), launch)});
    }
    stretches_ = std::move(stretches);
  }
}

// A copy is reused once the caller has let go of it. Two take turns in `x = plan.run()`.
std::vector<Tensor> Replay::hand_out() {
  const std::size_t count = program_.results.size();
  handed_out_.resize(2 * count);
  std::vector<Tensor> results(count);
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& result = program_.results[i];
    if (!result.defined()) continue;
    const auto is_free = [](const Tensor& copy) { return copy.defined() && copy.is_sole_owner(); };
    Tensor& copy = handed_out_[i];
    if (!is_free(copy)) std::swap(copy, handed_out_[count + i]);
    if (!is_free(copy)) run_lasting([&] { copy = Tensor::empty(result.spec(), result.device()); });
    copy.copy_from(result);
    results[i] = copy.detach();
  }
  return results;
}

std::int64_t Replay::num_graphs() const {
  return std::ranges::count_if(stretches_, [](const Stretch& s) { return s.graph != nullptr; });
}

std::vector<double> Replay::mean_seconds() const {
  std::vector<double> means = seconds_;
  for (double& mean : means) mean /= static_cast<double>(std::max<std::int64_t>(runs_ - 1, 1));
  return means;
}

}  // namespace nearhop::executor
