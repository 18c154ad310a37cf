#include <nearhop/datasets/statistics.h>
#include <nearhop/datasets/whole.h>
#include <nearhop/jobs/situation.h>
#include <nearhop/jobs/tasks.h>

namespace nearhop {
namespace {

bool counts_words(const Features& x, const Dataset& data) {
  if (!x.defined() || x.cols() < 100) return false;
  const FeatureStatistics features =
      data.whole != nullptr ? data.whole->features : feature_statistics(x);
  return features.is_nonnegative && features.density < 0.5;
}

bool is_binary(const Tensor& x) {
  return std::ranges::all_of(x.to_vector<float>(), [](float v) { return v == 0 || v == 1; });
}

void for_model(Recipe& recipe, const Situation& run) {
  if (run.takes("heads")) recipe.hidden = recipe.heads = 8;
  if (run.takes("aggr")) recipe.aggr = run.kind == ModelKind::kGraphConv ? "sum" : "mean";
  if (run.kind == ModelKind::kGin || run.kind == ModelKind::kGine) recipe.norm = "batch";
  if (run.kind == ModelKind::kGcnii) recipe.layers = 16;
  if (run.kind == ModelKind::kLightGcn) recipe.layers = 3;
}

void for_nodes(Recipe& recipe, const Situation& run, const Dataset& data) {
  recipe.metric = name_of(metrics_for(data.target).front());
  if (split_sizes(data).front() < 1000) {
    recipe.weight_decay = run.kind == ModelKind::kSgc ? 1e-5 : 5e-4;
    if (run.takes("heads")) recipe.attention_dropout = recipe.dropout = 0.6;
    if (run.takes("edge_dropout")) recipe.edge_dropout = 0.5;
    if (run.kind == ModelKind::kGcnii) recipe.conv_weight_decay = 0.01;
  }
  if (run.kind == ModelKind::kSgc) recipe.lr = 0.2;
  if (run.kind == ModelKind::kGcnii) recipe.epochs = 1000;
  if (!counts_words(run.x, data)) return;
  recipe.scaling = Scaling::kRows;
  if (run.takes("dropout") && run.kind != ModelKind::kH2gcn) recipe.input_dropout = recipe.dropout;
}

void for_graphs(Recipe& recipe, const Situation& run, const GraphCollection& data) {
  recipe.metric = name_of(metrics_for(data.target).front());
  if (run.takes("norm")) {
    recipe.layers = 4;
    recipe.norm = "batch";
  }
  if (run.x.defined() && is_binary(run.x.values())) recipe.scaling = Scaling::kNone;
  recipe.lr = 0.001;
  recipe.batch_size = 32;
  recipe.epochs = 100;
  recipe.patience = 50;
}

void for_links(Recipe& recipe, const Situation& run, const Data& data) {
  if (run.job == Job::kLinks) {
    if (counts_words(run.x, std::get<Dataset>(data))) recipe.scaling = Scaling::kRows;
    recipe.metric = "auc";
  } else if (run.job == Job::kRecommendation) {
    recipe.metric = "recall";
    // Each step encodes the whole graph, so an epoch has few.
    recipe.batch_size =
        std::max<std::int64_t>(std::get<Interactions>(data).train.num_edges() / 16, 1024);
    recipe.validate_every = 5;
    recipe.epochs = 100;
    recipe.patience = 20;
  } else {
    recipe.metric = "mrr";
    if (run.takes("num_bases") && std::get<KnowledgeGraph>(data).num_relations() > 100)
      recipe.bases = 30;
    recipe.clip = 1;
    recipe.validate_every = 10;
    recipe.epochs = 1000;
  }
}

}  // namespace

Recipe default_recipe(const Data& data, std::string_view model, std::string_view task) {
  const Situation run(data, task, model);
  Recipe recipe{.task = std::string(run.task()), .model = std::string(name_of(run.kind))};
  for_model(recipe, run);
  if (run.job == Job::kNodes) {
    for_nodes(recipe, run, std::get<Dataset>(data));
    return recipe;
  }
  if (run.takes("dropout")) recipe.dropout = run.job == Job::kTriples ? 0.2 : 0;
  if (run.job == Job::kGraphs) {
    for_graphs(recipe, run, std::get<GraphCollection>(data));
  } else {
    for_links(recipe, run, data);
  }
  return recipe;
}

}  // namespace nearhop
