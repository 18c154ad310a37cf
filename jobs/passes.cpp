#include <nearhop/engine/autocast.h>
#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/stream.h>
#include <nearhop/jobs/passes.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/models/clip.h>

#include <cmath>

namespace nearhop {

Passes::Passes(Objective& objective, Optimizer& optimizer, const TrainOptions& options)
    : objective_(objective),
      optimizer_(optimizer),
      options_(options),
      parameters_(objective.model().parameters()) {
  if (options.run.executor == Executor::kEager) why_eager_ = "that was asked for";
  if (!objective.is_full_batch()) why_eager_ = "each mini-batch is different";
}

double Passes::train(int epoch) {
  const Autocast autocast(options_.precision);
  objective_.model().train();
  double total = 0;
  double examples = 0;
  objective_.run_epoch(epoch, [&](const Objective::Loss& loss, std::int64_t count) {
    const double value = (why_eager_.empty() ? planned_step(loss) : step(loss)).item();
    require<Error>(std::isfinite(value), "train",
                   "the loss became {} in epoch {}; lower the learning rate, or scale the features",
                   value, epoch + 1);
    total += value * static_cast<double>(count);
    examples += static_cast<double>(count);
  });
  require(examples > 0, "train", "epoch {} had no examples", epoch + 1);
  synchronize(objective_.device());
  return total / examples;
}

Tensor Passes::step(const Objective::Loss& loss) {
  optimizer_.zero_grad();
  const Tensor value = loss();
  value.backward();
  Tensor total = sum_gradients(objective_.ranks(), parameters_, value.detach());
  if (options_.clip > 0) clip_grad_norm(parameters_, options_.clip);
  optimizer_.step();
  return total;
}

Tensor Passes::planned_step(const Objective::Loss& loss) {
  if (!step_plan_) {
    step_plan_.emplace([this, loss] { return step(loss); },
                       PlanOptions{.hoist = options_.run.executor == Executor::kPlan,
                                   .profile = options_.run.profile});
  }
  try {
    return step_plan_->run().front();
  } catch (const CannotPlan& error) {
    why_eager_ = error.what();
    validation_plan_.reset();
    step_plan_.reset();
    return step(loss);
  }
}

Tensor Passes::validation_outputs() {
  const Autocast autocast(options_.precision);
  objective_.model().eval();
  const auto outputs = [this] {
    const NoGrad no_grad;
    return objective_.outputs(Part::kVal);
  };
  // The plans share their intermediate results' memory, but each keeps what it hoists. Ranks must
  // hoist alike, since that may include their exchanges.
  constexpr std::int64_t kMostToKeepTwice = 32 << 20;
  if (!most_hoisted_) {
    const std::int64_t own = step_plan_ ? step_plan_->summary().hoisted_bytes : 0;
    most_hoisted_ = objective_.ranks().all_reduce(own, AllReduce::kMax);
  }
  if (!step_plan_ || !plans_validation_) return outputs();
  if (!validation_plan_) {
    const bool hoists =
        options_.run.executor == Executor::kPlan && most_hoisted_ <= kMostToKeepTwice;
    validation_plan_.emplace(outputs,
                             PlanOptions{.hoist = hoists, .share_memory_with = &*step_plan_});
  }
  try {
    return validation_plan_->run().front();
  } catch (const CannotPlan&) {
    plans_validation_ = false;
    return outputs();
  }
}

void Passes::describe(TrainResult& result) const {
  result.is_planned = step_plan_.has_value();
  if (!step_plan_) {
    result.explanation = why_eager_.empty()
                             ? "No step was left to run.\n"
                             : fmt::format("The steps ran eagerly: {}.\n", why_eager_);
    return;
  }
  result.explanation = step_plan_->explain();
  if (options_.run.profile) result.profile = step_plan_->profile();
}

}  // namespace nearhop
