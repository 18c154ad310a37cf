// What a task gives the training loop: losses to minimise, and scores by which to judge the model.
#pragma once

#include <nearhop/jobs/scores.h>
#include <nearhop/models/module.h>

#include <functional>
#include <span>
#include <vector>

namespace nearhop {

class Ranks;

enum class Part : std::uint8_t { kTrain, kVal, kTest };

class Objective {
 public:
  using Loss = std::function<Tensor()>;
  /// Updates the model by the gradient of `loss`, which is a mean over that many examples. On
  /// several ranks, each gives its own term of that mean, and counts the examples of all.
  using Step = std::function<void(const Loss& loss, std::int64_t examples)>;

  /// The model must outlive the objective, and be on its device already. With `ranks`, each
  /// has the same model and makes the same steps, and their losses and gradients are summed.
  explicit Objective(Module& model, const Ranks* ranks = nullptr);
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  Module& model() const { return model_; }
  Device device() const { return device_; }
  /// This process alone, unless it was given others.
  const Ranks& ranks() const;

  /// Calls `step` for each batch. For a run to resume exactly, the batches must depend on the
  /// epoch's number alone, which counts from 0.
  virtual void run_epoch(int epoch, const Step& step) = 0;
  /// Whether each epoch is one step of the same ops, so that the first one's loss can be kept and
  /// made into a Plan. Whatever changes must then come through step_input().
  virtual bool is_full_batch() const { return false; }

  /// Those that score() can give. The first is the usual one.
  virtual std::vector<Metric> metrics() const = 0;
  /// Whether there is anything to score in that part.
  virtual bool has(Part part) const = 0;
  /// What score() needs of the model, which is in evaluation mode.
  virtual Tensor outputs(Part part) const = 0;
  /// outputs() of each of these parts. Override it if one forward pass serves them all.
  virtual std::vector<Tensor> outputs_of_all(std::span<const Part> parts) const;
  /// At least those that are wanted, unless the examples leave one undefined. All ranks call it,
  /// and the first one's result counts.
  virtual Scores score(Part part, const Tensor& outputs, std::span<const Metric> wanted) const = 0;

 private:
  Module& model_;
  Device device_;
  const Ranks* ranks_;
};

}  // namespace nearhop
