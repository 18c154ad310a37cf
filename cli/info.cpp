#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/data_kind.h>
#include <nearhop/datasets/interactions.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/read_graph.h>
#include <nearhop/datasets/statistics.h>
#include <nearhop/datasets/triples.h>

#include <memory>

#include "input_flags.h"
#include "table_flags.h"

namespace nearhop::cli {
namespace {

struct InfoFlags {
  std::string path;
  NodeTables tables;
  std::optional<TargetKind> target;
};

double mean(std::int64_t total, std::int64_t count) {
  return static_cast<double>(total) / static_cast<double>(std::max<std::int64_t>(count, 1));
}

void add_edges(const Dataset& data, Json& facts) {
  const GraphStatistics graph = graph_statistics(data);
  facts["num_nodes"] = data.num_nodes();
  facts["num_edges"] = data.graph.num_edges();
  facts["symmetric"] = graph.is_symmetric;
  facts["weighted"] = data.graph.is_weighted();
  facts["mean_in_degree"] = mean(data.graph.num_edges(), data.num_nodes());
  facts["max_in_degree"] = graph.max_in_degree;
  facts["num_without_in_edges"] = graph.num_isolated;
  facts["num_self_loops"] = graph.num_self_loops;
  if (graph.homophily) facts["homophily"] = *graph.homophily;
  if (data.edge_attr.defined()) facts["num_edge_features"] = data.edge_attr.cols();
  if (data.edge_type.defined()) facts["num_edge_types"] = data.num_edge_types;
}

void add_edges(const Graph& graph, Json& facts) {
  Dataset data;
  data.graph = graph;
  add_edges(data, facts);
}

void add_set_sizes(std::int64_t train, std::int64_t val, std::int64_t test, Json& facts) {
  facts["num_train"] = train;
  facts["num_val"] = val;
  facts["num_test"] = test;
}

template <class Data>
void add_targets(const Data& data, Json& facts) {
  facts["target"] = data.y.defined() ? to_string(data.target) : "none";
  facts[data.target == TargetKind::kClasses ? "num_classes" : "num_targets"] = data.num_outputs();
  if (!data.y.defined()) return;
  facts["num_stored_splits"] = data.num_splits;
  add_set_sizes(count_selected(data.train), count_selected(data.val), count_selected(data.test),
                facts);
}

void add_facts(const Dataset& data, Json& facts) {
  add_edges(data, facts);
  facts["num_features"] = data.x.defined() ? data.x.cols() : 0;
  if (data.x.defined()) {
    facts["feature_density"] = feature_statistics(data.x).density;
    facts["sparse_features"] = data.x.is_sparse();
  }
  add_targets(data, facts);
}

void add_facts(const GraphCollection& data, Json& facts) {
  facts["num_graphs"] = data.num_graphs();
  facts["mean_graph_size"] = mean(data.num_nodes(), data.num_graphs());
  add_edges(data.graph, facts);
  facts["num_features"] = data.x.cols();
  if (!data.node_categories.empty()) facts["node_categories"] = data.node_categories;
  if (data.edge_attr.defined()) facts["num_edge_features"] = data.edge_attr.cols();
  if (!data.edge_categories.empty()) facts["edge_categories"] = data.edge_categories;
  if (!data.class_labels.empty()) facts["class_labels"] = data.class_labels;
  add_targets(data, facts);
}

void add_facts(const KnowledgeGraph& data, Json& facts) {
  add_edges(training_graph(data, false), facts);
  add_set_sizes(data.train.size(), data.val.size(), data.test.size(), facts);
}

void add_facts(const Interactions& data, Json& facts) {
  facts["num_users"] = data.num_users();
  facts["num_items"] = data.num_items();
  add_edges(data.graph, facts);
  add_set_sizes(data.train.num_edges(), 0, data.test.num_edges(), facts);
}

void add_facts(const NamedGraph& named, Json& facts) {
  if (named.graph.is_square()) {
    add_edges(named.graph, facts);
  } else {
    facts["num_nodes"] = named.ids.size();
    facts["num_edges"] = named.graph.num_edges();
    facts["weighted"] = named.graph.is_weighted();
  }
  if (!named.ids.is_bipartite()) return;
  facts["num_sources"] = named.ids.num_sources();
  facts["num_targets"] = named.ids.size() - named.ids.num_sources();
}

// Whether it may have more than edges. save_npz writes at most six arrays.
bool holds_dataset(const std::string& path, InputFormat format) {
  if (format != InputFormat::kNpz) return format == InputFormat::kOgb;
  const NpzReader file(path);
  return !file.contains("format") || file.names().size() > 6 || file.contains("x") ||
         file.contains("y");
}

// Edges alone are described as they are stored, and a dataset as `train` would see it.
void add_one_graph(const InfoFlags& flags, Json& facts) {
  InputPaths paths = flags.tables.more_edges;
  paths.insert(paths.begin(), flags.path);
  const InputFormat format = input_format(paths);
  facts["format"] = to_string(format);
  InputSummary summary;
  if (holds_dataset(flags.path, format) || !flags.tables.features.empty() ||
      !flags.tables.labels.empty()) {
    const Dataset data = read_dataset(flags.path, {.target = flags.target, .tables = flags.tables});
    add_facts(data, facts);
    if (data.source == nullptr) return;
    summary = data.source->summary;
  } else {
    const NamedGraph named = read_graph(paths, flags.tables.edges);
    add_facts(named, facts);
    summary = named.summary;
  }
  print_assumptions(summary);
  facts["num_rows"] = summary.rows;
  facts["num_rejected_rows"] = summary.rejected_rows;
  facts["input"] = input_json(summary);
}

Json facts_about(const InfoFlags& flags) {
  require_apart_from_data({}, flags.path, flags.tables);
  const DataKind kind = data_kind(flags.path, flags.tables);
  const std::optional<TargetKind> target = flags.target;
  Json facts{{"kind", to_string(kind)}};
  switch (kind) {
    case DataKind::kNodes:
      add_one_graph(flags, facts);
      break;
    case DataKind::kGraphs:
      add_facts(read_collection(flags.path, {.target = target}), facts);
      break;
    case DataKind::kTriples:
      add_facts(read_triples(flags.path), facts);
      break;
    case DataKind::kInteractions:
      add_facts(read_interactions(flags.path), facts);
      break;
  }
  return facts;
}

std::string format_value(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array())
    return fmt::format("{}", fmt::join(value.get<std::vector<std::int64_t>>(), " "));
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_integer()) return with_commas(value.get<std::int64_t>());
  return fmt::format("{:.4g}", value.get<double>());
}

Report run(const InfoFlags& flags) {
  Report report{facts_about(flags), ""};
  for (const auto& item : report.json.items()) {
    if (item.value().is_object()) continue;
    std::string label = item.key().substr(item.key().starts_with("num_") ? 4 : 0);
    std::ranges::replace(label, '_', ' ');
    report.text += fmt::format("{:<19}{}\n", label, format_value(item.value()));
  }
  return report;
}

}  // namespace

Command add_info(CLI::App& parent) {
  const auto flags = std::make_shared<InfoFlags>();
  CLI::App& app = *parent.add_subcommand("info", "Check a data file and describe what it holds");
  app.footer("Example:\n  nearhop info graph.npz --json");
  add_data(app, "Edge files, a matrix, a graph store, an .npz file, or a dataset's folder",
           flags->path, flags->tables, &flags->target);
  return {&app, [flags] { return run(*flags); }};
}

}  // namespace nearhop::cli
