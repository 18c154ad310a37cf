// Records a forward pass or a whole training step once, and replays it.
//
// Recording runs nothing. Work on constants is then done once, work that nothing uses is dropped,
// neighbouring ops are fused, and each intermediate result gets a fixed place in one block of
// memory. A replay calls the same kernels as eager execution and gives the same bits. On CUDA it is
// launched as a graph.
#pragma once

#include <nearhop/engine/tensor.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace nearhop {

class Plan;

struct PlanOptions {
  /// Whether to compute once, and keep, what depends on no parameter and no step_input().
  bool hoist = true;
  bool fuse = true;
  /// Whether to time each step, for Plan::profile(). On a GPU, each is then waited for.
  bool profile = false;
  /// A plan that takes turns with this one on one thread, as training and evaluation do. The two
  /// then need the memory of the larger.
  const Plan* share_memory_with = nullptr;
};

struct PlanSummary {
  std::int64_t steps = 0;
  /// The numbers of recorded calls that are not among the steps, by the reason.
  std::int64_t hoisted = 0;
  std::int64_t fused = 0;
  std::int64_t unused = 0;
  /// The block that holds the intermediate results, and the sum of their sizes.
  std::int64_t planned_bytes = 0;
  std::int64_t intermediate_bytes = 0;
  /// The kernels' scratch memory that does not fit in the gaps of that block.
  std::int64_t scratch_bytes = 0;
  std::int64_t hoisted_bytes = 0;
  /// How often the function has been recorded.
  std::int64_t recordings = 0;
  /// The CUDA graphs of one run. A step that makes the CPU wait stands between two.
  std::int64_t graphs = 0;
};

class Plan {
 public:
  using Function = std::function<std::vector<Tensor>()>;

  /// A training step includes zero_grad(), backward() and the optimiser's step().
  ///
  /// Only the function's ops are repeated. So a plan keeps the graphs, the tensors and the branches
  /// (such as is_training()) that it recorded. Give it new values with copy_from() or in borrowed
  /// memory, and not by assigning another tensor to a variable. If a tensor that it took for a
  /// constant is edited, or a model is moved with to(), it records the function again. It keeps
  /// the Autocast of its first run.
  explicit Plan(Function function, const PlanOptions& options = {});
  template <class OneResult>
    requires std::same_as<std::invoke_result_t<OneResult&>, Tensor>
  explicit Plan(OneResult function, const PlanOptions& options = {})
      : Plan(Function([one = std::move(function)]() mutable { return std::vector{one()}; }),
             options) {}
  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  /// Has the effects of one call of the function. The results are the caller's to keep, and need no
  /// gradient. One thread at a time may call it.
  ///
  /// Throws CannotPlan, before any op has run, if the function does what a replay would not:
  /// reads the values of a result that depends on a parameter, draws random numbers outside
  /// step_input(), or keeps a result or a gradient for its next call.
  std::vector<Tensor> run();

  /// These describe the plan as of its last run: its steps and their memory, and their mean times.
  PlanSummary summary() const;
  std::string explain() const;
  std::string profile() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace nearhop
