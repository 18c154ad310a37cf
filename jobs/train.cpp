#include <nearhop/engine/autocast.h>
#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/checkpoint.h>
#include <nearhop/jobs/passes.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/tasks.h>
#include <nearhop/ops/elementwise/elementwise.h>

#include <chrono>
#include <cmath>

namespace nearhop {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kNotFinite =
    "the model's outputs are not finite; lower the learning rate, or scale the features";

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median_seconds(const std::vector<EpochReport>& reports) {
  std::vector<double> values(reports.size());
  std::ranges::transform(reports, values.begin(), &EpochReport::seconds);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Metric chosen_metric(const Objective& objective, const TrainOptions& options) {
  const std::vector<Metric> metrics = objective.metrics();
  require(!metrics.empty(), "train", "the objective has no metric");
  const Metric metric = options.metric.value_or(metrics.front());
  std::vector<std::string_view> names(metrics.size());
  std::ranges::transform(metrics, names.begin(), [](Metric each) { return name_of(each); });
  require(std::ranges::count(metrics, metric) > 0, "train",
          "the metric of this task must be one of {}; found {}", fmt::join(names, ", "),
          name_of(metric));
  return metric;
}

// The first rank's scores. Even a rounding that differed could stop the ranks at different epochs.
Scores agreed_scores(const Objective& objective, Part part, const Tensor& outputs,
                     std::span<const Metric> wanted) {
  Scores scores = objective.score(part, outputs, wanted);
  std::vector<double> values;
  for (const Metric metric : wanted)
    values.insert(values.end(), {scores[metric] ? 1.0 : 0.0, scores[metric].value_or(0)});
  values = objective.ranks().broadcast(Tensor::of(values)).to_vector<double>();
  for (std::size_t i = 0; i < wanted.size(); ++i)
    scores[wanted[i]] = values[2 * i] != 0 ? std::optional(values[2 * i + 1]) : std::nullopt;
  return scores;
}

void validate(Passes& passes, const Objective& objective, Metric metric, EpochReport& report) {
  const Scores scores = agreed_scores(objective, Part::kVal, passes.validation_outputs(),
                                      std::array{metric, Metric::kLoss});
  require(scores[metric].has_value(), "train",
          "{} is not defined on this validation set; choose another metric", name_of(metric));
  report.val_loss = scores.loss;
  report.val_score = scores[metric];
  require<Error>(!std::isnan(report.val_score.value_or(0) + report.val_loss.value_or(0)), "train",
                 "{}", kNotFinite);
}

std::vector<NamedTensor> snapshot(const Module& model) {
  std::vector<NamedTensor> state = model.state_dict();
  for (NamedTensor& entry : state) entry.tensor = entry.tensor.detach().clone();
  return state;
}

// A schedule changes the rate. However the loop ends, the caller gets the base rate back.
class RateGuard {
 public:
  explicit RateGuard(Optimizer& optimizer) : optimizer_(optimizer), lr_(optimizer.lr()) {}
  RateGuard(const RateGuard&) = delete;
  RateGuard& operator=(const RateGuard&) = delete;
  ~RateGuard() { optimizer_.set_lr(lr_); }

 private:
  Optimizer& optimizer_;
  double lr_;
};

// The plans end with this function, so that the last evaluation can have their memory.
void run_epochs(Objective& objective, Optimizer& optimizer, const TrainOptions& options,
                History& history, TrainResult& result) {
  Module& model = objective.model();
  const double lr = optimizer.lr();
  const RateGuard guard(optimizer);
  Checkpointing checkpoint = options.run.checkpoint;
  checkpoint.identity["the metric"] = name_of(result.metric);
  checkpoint.identity["the base rate"] = fmt::format("{}", lr);
  checkpoint.identity["the precision"] = to_string(options.precision);
  if (!checkpoint.path.empty())
    resume_from_checkpoint(checkpoint, objective.ranks(), model, optimizer, history);
  const bool saves = !checkpoint.path.empty() && objective.ranks().is_first();
  result.epochs_resumed = history.epochs();
  const auto is_done = [&] {
    return history.epochs() >= options.epochs ||
           (options.patience > 0 && history.epochs_without_progress() >= options.patience);
  };

  Passes passes(objective, optimizer, options);
  Clock::time_point saved = Clock::now();
  while (!is_done()) {
    const int done = history.epochs();
    optimizer.set_lr(options.schedule ? lr * options.schedule(done) : lr);
    const Clock::time_point start = Clock::now();
    EpochReport report{.epoch = done + 1, .loss = passes.train(done)};
    report.seconds = seconds_since(start);
    if (objective.has(Part::kVal) &&
        (report.epoch % options.validate_every == 0 || report.epoch == options.epochs)) {
      validate(passes, objective, result.metric, report);
    }
    if (history.add(report)) history.best_state = snapshot(model);
    if (saves && (is_done() || seconds_since(saved) >= checkpoint.every_seconds)) {
      save_checkpoint(checkpoint, model, optimizer, history);
      saved = Clock::now();
    }
    if (options.run.on_epoch) options.run.on_epoch(report);
  }
  passes.describe(result);
}

void score_all_parts(const Objective& objective, TrainResult& result) {
  const NoGrad no_grad;
  const Autocast as_it_is_saved(DType::kFloat32);
  objective.model().eval();
  std::vector parts{Part::kTrain, Part::kVal, Part::kTest};
  std::erase_if(parts, [&](Part part) { return !objective.has(part); });
  if (parts.empty()) return;
  const std::vector<Tensor> outputs = objective.outputs_of_all(parts);
  const std::array scores{&result.train, &result.val, &result.test};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    require<Error>(std::isfinite(sum(outputs[i]).item()), "train", "{}", kNotFinite);
    *scores[static_cast<int>(parts[i])] =
        agreed_scores(objective, parts[i], outputs[i], objective.metrics());
  }
}

}  // namespace

Objective::Objective(Module& model, const Ranks* ranks) : model_(model), ranks_(ranks) {
  const std::vector<Tensor> parameters = model.parameters();
  require(!parameters.empty(), "train", "the model has no parameters");
  device_ = parameters.front().device();
}

const Ranks& Objective::ranks() const { return or_alone(ranks_); }

std::vector<Tensor> Objective::outputs_of_all(std::span<const Part> parts) const {
  std::vector<Tensor> all(parts.size());
  std::ranges::transform(parts, all.begin(), [this](Part part) { return outputs(part); });
  return all;
}

TrainResult train(Objective& objective, Optimizer& optimizer, const TrainOptions& options) {
  require(options.epochs > 0, "train", "epochs must be positive, found {}", options.epochs);
  require(options.patience >= 0, "train", "patience must not be negative, found {}",
          options.patience);
  require(options.validate_every > 0, "train", "validate_every must be positive, found {}",
          options.validate_every);
  require(options.clip >= 0, "train", "clip must not be negative, found {}", options.clip);
  // Float16 would need its losses scaled.
  require(options.precision == DType::kFloat32 || options.precision == DType::kBFloat16, "train",
          "precision must be float32 or bfloat16, found {}", options.precision);
  const DType weights = objective.model().parameters().front().dtype();
  require(options.precision == DType::kFloat32 || weights == DType::kFloat32, "train",
          "a precision of {} needs a float32 model, found {}", options.precision, weights);
  TrainResult result{.metric = chosen_metric(objective, options)};
  History history(result.metric);
  run_epochs(objective, optimizer, options, history, result);

  if (history.best_epoch() > 0) objective.model().load_state_dict(history.best_state);
  score_all_parts(objective, result);
  result.history = history.reports();
  result.epochs_run = history.epochs();
  result.best_epoch = history.best_epoch() > 0 ? history.best_epoch() : history.epochs();
  result.loss = result.history.back().loss;
  result.epoch_seconds = median_seconds(result.history);
  result.first_epoch_seconds = result.history.front().seconds;
  return result;
}

TrainResult train(Model& model, Optimizer& optimizer, const Dataset& data,
                  const TrainOptions& options) {
  TrainOptions identified = options;
  identify_data(identified.run.checkpoint, data);
  return train(*node_objective(model, data), optimizer, identified);
}

}  // namespace nearhop
