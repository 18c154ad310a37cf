// Internal: runs an objective's training epochs and validation passes, as plans where it can.
#pragma once

#include <nearhop/engine/plan.h>
#include <nearhop/jobs/train.h>

namespace nearhop {

class Passes {
 public:
  Passes(Objective& objective, Optimizer& optimizer, const TrainOptions& options);

  /// The mean loss of an epoch, which counts from 0. Throws as soon as a loss is not finite.
  double train(int epoch);
  Tensor validation_outputs();

  /// Fills in the fields that are about the plan.
  void describe(TrainResult& result) const;

 private:
  Tensor step(const Objective::Loss& loss);
  Tensor planned_step(const Objective::Loss& loss);

  Objective& objective_;
  Optimizer& optimizer_;
  const TrainOptions& options_;
  std::vector<Tensor> parameters_;
  /// Empty for as long as planning is worth trying.
  std::string why_eager_;
  bool plans_validation_ = true;
  std::optional<std::int64_t> most_hoisted_;
  std::optional<Plan> step_plan_;
  std::optional<Plan> validation_plan_;
};

}  // namespace nearhop
