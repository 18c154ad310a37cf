#include <fmt/format.h>
#include <nearhop/datasets/statistics.h>

#include <memory>

#include "command.h"

namespace nearhop::cli {
namespace {

Json facts_about(const Dataset& data) {
  const GraphStatistics graph = graph_statistics(data);
  Json facts{
      {"num_nodes", data.num_nodes()},
      {"num_edges", data.graph.num_edges()},
      {"symmetric", graph.is_symmetric},
      {"weighted", data.graph.is_weighted()},
      {"mean_in_degree", static_cast<double>(data.graph.num_edges()) /
                             static_cast<double>(std::max<std::int64_t>(data.num_nodes(), 1))},
      {"max_in_degree", graph.max_in_degree},
      {"num_without_in_edges", graph.num_isolated},
      {"num_self_loops", graph.num_self_loops},
      {"num_features", data.x.defined() ? data.x.cols() : 0}};
  if (data.x.defined()) {
    facts["feature_density"] = feature_statistics(data.x).density;
    facts["sparse_features"] = data.x.is_sparse();
  }
  facts["num_classes"] = data.num_classes;
  if (graph.homophily) facts["homophily"] = *graph.homophily;
  if (data.y.defined()) {
    facts["num_stored_splits"] = data.num_splits;
    facts["num_train"] = count_selected(data.train);
    facts["num_val"] = count_selected(data.val);
    facts["num_test"] = count_selected(data.test);
  }
  return facts;
}

std::string format_value(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_integer()) return with_commas(value.get<std::int64_t>());
  return fmt::format("{:.4g}", value.get<double>());
}

Report run(const std::string& path) {
  Report report{facts_about(read_dataset(path)), ""};
  for (const auto& item : report.json.items()) {
    std::string label = item.key().substr(item.key().starts_with("num_") ? 4 : 0);
    std::ranges::replace(label, '_', ' ');
    report.text += fmt::format("{:<18}{}\n", label, format_value(item.value()));
  }
  return report;
}

}  // namespace

Command add_info(CLI::App& parent) {
  const auto path = std::make_shared<std::string>();
  CLI::App& app = *parent.add_subcommand("info", "Check a data file and describe what it holds");
  app.footer("Example:\n  nearhop info graph.npz --json");
  app.add_option("DATA", *path, "An .npz file with edges")->required();
  return {&app, [path] { return run(*path); }};
}

}  // namespace nearhop::cli
