#include "train_report.h"

#include <fmt/format.h>
#include <nearhop/datasets/whole.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/fingerprint.h>
#include <nearhop/ops/simd/simd.h>

#include "progress.h"

namespace nearhop::cli {
namespace {

template <class Labelled>
std::string targets_of(const Labelled& data, const std::array<std::int64_t, 3>& split) {
  if (!data.y.defined()) return "no labels";
  constexpr std::array kNouns{"classes", "labels", "targets"};
  return fmt::format("{} {}; {} split of {} / {} / {}", data.num_outputs(),
                     kNouns.at(static_cast<int>(data.target)),
                     data.num_splits > 0 ? "the file's" : "a seeded", with_commas(split[0]),
                     with_commas(split[1]), with_commas(split[2]));
}

std::string sizes_of(const Dataset& data, bool with_targets) {
  const std::string features = data.x.defined()
                                   ? fmt::format("{} {}", with_commas(data.x.cols()),
                                                 data.x.is_sparse() ? "sparse" : "dense")
                                   : "no";
  const Whole* const whole = data.whole.get();
  return fmt::format("{} nodes, {} edges, {} features{}",
                     with_commas(whole != nullptr ? whole->num_nodes : data.num_nodes()),
                     with_commas(whole != nullptr ? whole->num_edges : data.graph.num_edges()),
                     features, with_targets ? ", " + targets_of(data, split_sizes(data)) : "");
}

Json nullable(std::optional<double> value) { return value ? Json(*value) : Json(); }

void add_scores(Json& json, const TrainResult& result) {
  for (const std::string_view name : kMetricNames) {
    const Metric metric = parse_metric(name);
    // Programs may count on the accuracies' keys.
    if (metric != Metric::kAccuracy && metric != result.metric && !result.test[metric] &&
        !result.val[metric] && !result.train[metric]) {
      continue;
    }
    json[fmt::format("test_{}", name)] = nullable(result.test[metric]);
    json[fmt::format("val_{}", name)] = nullable(result.val[metric]);
    json[fmt::format("train_{}", name)] = nullable(result.train[metric]);
  }
}

std::string summary(const TrainResult& result) {
  // A loss may choose the epoch, but says little about the result.
  const Metric shown = result.metric == Metric::kLoss && result.train.accuracy.has_value()
                           ? Metric::kAccuracy
                           : result.metric;
  const std::string training =
      result.train[shown] ? ", training " + format_score(shown, result.train[shown]) : "";
  const std::string resumed =
      result.epochs_resumed > 0 ? fmt::format("; resumed after {}", result.epochs_resumed) : "";
  return fmt::format("test {} {}  (validation {}{})\nbest epoch {} of {}, {} each{}\n",
                     name_of(shown), format_score(shown, result.test[shown]),
                     format_score(shown, result.val[shown]), training, result.best_epoch,
                     result.epochs_run, format_seconds(result.epoch_seconds), resumed);
}

}  // namespace

std::string describe(const Data& data, std::string_view task) {
  if (const auto* const nodes = std::get_if<Dataset>(&data))
    return sizes_of(*nodes, task == "nodes");
  if (const auto* const graphs = std::get_if<GraphCollection>(&data)) {
    return fmt::format(
        "{} graphs, {} nodes, {} edges, {} features, {}", with_commas(graphs->num_graphs()),
        with_commas(graphs->num_nodes()), with_commas(graphs->graph.num_edges()),
        with_commas(graphs->x.cols()),
        targets_of(*graphs, {count_selected(graphs->train), count_selected(graphs->val),
                             count_selected(graphs->test)}));
  }
  if (const auto* const facts = std::get_if<KnowledgeGraph>(&data)) {
    return fmt::format("{} entities, {} relations; {} / {} / {} triples",
                       with_commas(facts->num_entities()), with_commas(facts->num_relations()),
                       with_commas(facts->train.size()), with_commas(facts->val.size()),
                       with_commas(facts->test.size()));
  }
  const auto& choices = std::get<Interactions>(data);
  return fmt::format("{} users, {} items; {} known and {} test pairs",
                     with_commas(choices.num_users()), with_commas(choices.num_items()),
                     with_commas(choices.train.num_edges()), with_commas(choices.test.num_edges()));
}

std::string as_flags(const Settings& settings) {
  std::string flags;
  for (const auto& [name, value] : settings) {
    if (value == SettingValue(false) || to_string(value).empty()) continue;
    flags += ' ' + flag_for(name);
    if (value != SettingValue(true)) flags += ' ' + to_string(value);
  }
  return flags;
}

std::string format_score(Metric metric, std::optional<double> score) {
  if (!score) return "n/a";
  return metric == Metric::kAccuracy ? fmt::format("{:.2f}%", 100 * *score)
                                     : fmt::format("{:#.4g}", *score);
}

Report report_of(const TrainedModel& trained, const Settings& settings) {
  const TrainResult& result = trained.result;
  Json json{{"metric", name_of(result.metric)}};
  add_scores(json, result);
  json.update({{"loss", result.loss},
               {"best_epoch", result.best_epoch},
               {"epochs_run", result.epochs_run},
               {"epochs_resumed", result.epochs_resumed},
               {"epoch_seconds", result.epoch_seconds},
               {"first_epoch_seconds", result.first_epoch_seconds},
               {"planned", result.is_planned},
               {"num_parameters", trained.model->num_parameters()},
               {"device", to_string(trained.model->parameters().front().device())},
               {"threads", num_threads()},
               {"simd", simd_target()},
               {"ranks", world().size()}});
  if (world().size() > 1) json["weights_by_rank"] = world().all_gather(fingerprint(*trained.model));
  for (const auto& [name, value] : settings)
    json["settings"][name] = std::visit([](const auto& held) { return Json(held); }, value);
  for (const EpochReport& epoch : result.history) {
    json["history"]["loss"].push_back(epoch.loss);
    json["history"]["val"].push_back(nullable(epoch.val_score));
  }
  return {json, summary(result)};
}

}  // namespace nearhop::cli
