#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/jobs/checkpoint.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/settings.h>
#include <nearhop/jobs/setup.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/schedule.h>

namespace nearhop {
namespace {

enum class OptimizerKind : std::uint8_t { kAdam, kAdamW, kSgd };
enum class Schedule : std::uint8_t { kConstant, kStep, kCosine };

std::unique_ptr<Optimizer> make_optimizer(const Recipe& recipe,
                                          const std::vector<Tensor>& parameters) {
  const auto kind = parse_enum<OptimizerKind>("optimizer", kOptimizerNames, recipe.optimizer);
  if (kind == OptimizerKind::kSgd) {
    return std::make_unique<SGD>(
        parameters,
        SGDOptions{.lr = recipe.lr, .momentum = 0.9, .weight_decay = recipe.weight_decay});
  }
  const AdamOptions options{.lr = recipe.lr, .weight_decay = recipe.weight_decay};
  if (kind == OptimizerKind::kAdamW) return std::make_unique<AdamW>(parameters, options);
  return std::make_unique<Adam>(parameters, options);
}

std::function<double(int)> make_schedule(const Recipe& recipe) {
  const auto kind = parse_enum<Schedule>("schedule", kScheduleNames, recipe.schedule);
  return [kind, &recipe](int epoch) {
    const double rise = warmup_schedule(epoch, recipe.warmup);
    if (kind == Schedule::kStep) return rise * step_schedule(epoch, recipe.halve_every, 0.5);
    return kind == Schedule::kCosine ? rise * cosine_schedule(epoch, recipe.epochs) : rise;
  };
}

}  // namespace

TrainedModel train(const Recipe& recipe, Data data, RunOptions options) {
  const Settings settings = settings_of(recipe, data);
  identify_data(options.checkpoint, data, or_alone(recipe.ranks));
  for (const auto& [name, value] : settings)
    options.checkpoint.identity[flag_for(name)] = to_string(value);
  const TrainOptions loop{
      .epochs = recipe.epochs,
      .patience = recipe.patience,
      .metric = recipe.metric.empty() ? std::nullopt : std::optional(parse_metric(recipe.metric)),
      .validate_every = recipe.validate_every,
      .schedule = make_schedule(recipe),
      .clip = recipe.clip,
      .precision = parse_precision(recipe.precision),
      .run = std::move(options)};
  manual_seed(recipe.seed);
  Setup setup = set_up(recipe, std::move(data));
  const std::unique_ptr<Optimizer> optimizer = make_optimizer(recipe, setup.model->parameters());
  if (recipe.model == name_of(ModelKind::kGcnii)) {
    optimizer->add_param_group(setup.model->parameter_groups().convs,
                               {.weight_decay = recipe.conv_weight_decay});
  }
  TrainResult result = train(*setup.objective, *optimizer, loop);
  setup.model->set_scaler(std::move(setup.scaler));
  setup.model->set_task(std::move(setup.task));
  return {std::move(setup.model), std::move(result)};
}

}  // namespace nearhop
