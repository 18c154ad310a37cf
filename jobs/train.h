// The training loop of every task: validation, early stopping, schedules and checkpoints.
#pragma once

#include <nearhop/datasets/dataset.h>
#include <nearhop/jobs/objective.h>
#include <nearhop/models/model.h>
#include <nearhop/models/optimizer.h>

#include <filesystem>
#include <map>
#include <string>

namespace nearhop {

/// How full-batch steps and their validation run. On the CPU all three give the same bits.
enum class Executor : std::uint8_t {
  kPlan,
  /// A plan that repeats its work on constants at every step.
  kUnhoisted,
  kEager,
};
inline constexpr std::array<std::string_view, 3> kExecutorNames{"plan", "unhoisted", "eager"};

struct EpochReport {
  int epoch = 0;  // from 1
  /// The mean over the epoch's examples.
  double loss = 0;
  /// Of sampling, the forward and backward passes and the updates, without validation.
  double seconds = 0;
  /// The loss if the task has one, and the metric. Absent if the epoch was not validated.
  std::optional<double> val_loss{};
  std::optional<double> val_score{};
};

struct Checkpointing {
  /// If the file exists, the run resumes from it. Empty for no checkpoints.
  std::filesystem::path path{};
  /// It is written after the first epoch that ends this long after the last time, and at the end.
  double every_seconds = 60;
  /// Whatever else decides the run, by name. A checkpoint that differs in any is refused.
  /// train() adds the metric, the base rate, the precision, and the fingerprint of any data given.
  std::map<std::string, std::string> identity{};
};

/// What changes no result.
struct RunOptions {
  std::function<void(const EpochReport&)> on_epoch{};
  /// Mini-batches always run eagerly, and so does a model that cannot be planned.
  Executor executor = Executor::kPlan;
  bool profile = false;
  Checkpointing checkpoint{};
};

struct TrainOptions {
  int epochs = 200;
  /// Stop after this many epochs in which neither the validation loss nor the metric has improved.
  /// 0 never stops early.
  int patience = 100;
  /// Chooses the best epoch. By default, the objective's first.
  std::optional<Metric> metric{};
  /// The last epoch is always validated.
  int validate_every = 1;
  /// The factor for the optimiser's rate in each epoch, from 0: see models/schedule.h.
  std::function<double(int epoch)> schedule{};
  /// The largest norm of a step's gradient. 0 for no limit.
  double clip = 0;
  /// Float32, or bfloat16 for steps and validation under an Autocast. The final scores are always
  /// those of the float32 model.
  DType precision = DType::kFloat32;
  RunOptions run{};
};

struct TrainResult {
  /// Of every epoch, including the first `epochs_resumed`, which came from a checkpoint.
  std::vector<EpochReport> history{};
  int epochs_run = 0;
  int epochs_resumed = 0;
  /// The epoch with the best validation metric, and of those the lowest validation loss. Without a
  /// validation set, the last.
  int best_epoch = 0;
  Metric metric = Metric::kLoss;
  /// The last epoch's training loss.
  double loss = 0;
  /// At the best epoch.
  Scores train{};
  Scores val{};
  Scores test{};
  /// Of EpochReport::seconds: the median, and the first, which includes preparing the graph.
  double epoch_seconds = 0;
  double first_epoch_seconds = 0;
  /// Whether the steps ran as a plan; what Plan::explain() said of it, or else why they did not;
  /// and on request Plan::profile().
  bool is_planned = false;
  std::string explanation{};
  std::string profile{};
};

/// Leaves the model in evaluation mode, with the parameters and buffers of its best epoch. The test
/// set is scored once, at the end. Throws if the loss stops being finite.
TrainResult train(Objective& objective, Optimizer& optimizer, const TrainOptions& options = {});

/// Full-batch, on node_objective(model, data).
TrainResult train(Model& model, Optimizer& optimizer, const Dataset& data,
                  const TrainOptions& options = {});

}  // namespace nearhop
