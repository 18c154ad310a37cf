#include <nearhop/datasets/join_tables.h>
#include <nearhop/datasets/node_features.h>
#include <nearhop/datasets/node_labels.h>
#include <nearhop/datasets/read_graph.h>
#include <nearhop/datasets/split.h>
#include <nearhop/datasets/table/evidence.h>
#include <nearhop/datasets/table/picker.h>
#include <nearhop/datasets/text.h>
#include <nearhop/datasets/whole_graph.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

#include <cmath>

namespace nearhop {
namespace {

void append(InputSummary& all, const InputSummary& part) {
  for (const InputFile& file : part.files) {
    if (std::ranges::count(all.files, file) == 0) all.files.push_back(file);
  }
  for (const std::string& sentence : part.assumptions) {
    if (std::ranges::count(all.assumptions, sentence) == 0) all.assumptions.push_back(sentence);
  }
}

// The same edges among all the nodes that have features.
Graph renumbered(const NamedGraph& named, const Ids& ids, const std::string& features) {
  if (named.ids == ids) return named.graph;
  std::vector<NodeId> numbers(named.ids.size());
  parallel_each(named.ids.size(), 64,
                [&](std::int64_t node) { numbers[node] = ids.find(named.ids[node]).value_or(-1); });
  if (const auto missing = std::ranges::find(numbers, -1); missing != numbers.end()) {
    fail<FileError>(features, "it has no row for {} of the graph's {} nodes, such as {}",
                    std::ranges::count(numbers, -1), numbers.size(),
                    excerpt(named.ids[missing - numbers.begin()]));
  }
  EdgeList edges = named.graph.edges();
  for (NodeId* const ends : {edges.src.mutable_data<NodeId>(), edges.dst.mutable_data<NodeId>()})
    parallel_each(edges.src.numel(), 1, [&](std::int64_t e) { ends[e] = numbers[ends[e]]; });
  return Graph::from_edges(edges.src, edges.dst, ids.size(), named.graph.weight());
}

// One flaw among measurements must not make a class of each of them.
void refuse_flawed_measurements(const NodeLabels& labels, const std::string& name) {
  const auto is_fraction = [](const std::string& label) {
    return table::is_number(label) && label.find_first_of(".,") != std::string::npos &&
           !label.ends_with(".0");
  };
  if (2 * std::ranges::count_if(labels.classes, is_fraction) <= std::ssize(labels.classes)) return;
  const auto word =
      std::ranges::find_if(labels.classes, [](auto& label) { return !parse_number(label); });
  if (word != labels.classes.end()) {
    fail<FileError>(name,
                    "most labels look like fractions, but {} is no number with a decimal point; "
                    "mend it, or say that they are classes with the target option",
                    excerpt(*word));
  }
  require<FileError>(!labels.is_multilabel(), name,
                     "most labels look like fractions, but an id has several; keep one, or say "
                     "that they are multilabel with the target option");
}

TargetKind kind_of(const NodeLabels& labels, const std::string& name) {
  refuse_flawed_measurements(labels, name);
  if (labels.is_multilabel()) return TargetKind::kMultiLabel;
  bool has_fractions = false;
  for (const std::string& label : labels.classes) {
    const std::optional<double> value = parse_number(label);
    if (!value) return TargetKind::kClasses;
    has_fractions = has_fractions || *value != std::trunc(*value);
  }
  if (has_fractions) return TargetKind::kRegression;
  constexpr std::size_t kFewClasses = 20;
  require<FileError>(labels.classes.size() <= std::max(kFewClasses, labels.ids.size() / 4), name,
                     "it holds {} different whole numbers for {} nodes, which could be classes or "
                     "regression; say which with the target option",
                     labels.classes.size(), labels.ids.size());
  return TargetKind::kClasses;
}

void add_targets(const ReadOptions& options, Provenance& source, Dataset& data) {
  const NodeTables& tables = options.tables;
  const std::string name = tables.labels.string();
  const NodeLabels labels =
      read_labels(tables.labels, {.source = tables.id_column, .target = tables.label_column});
  append(source.summary, labels.summary);
  data.target = options.target ? *options.target : kind_of(labels, name);
  const bool is_multilabel = data.target == TargetKind::kMultiLabel;
  const bool is_regression = data.target == TargetKind::kRegression;
  const std::int64_t width = is_multilabel ? std::ssize(labels.classes) : 1;
  data.y = data.target == TargetKind::kClasses
               ? Tensor::full({{data.num_nodes()}, DType::kInt64}, -1)
               : Tensor::full({{data.num_nodes(), width}}, NAN);
  std::vector<std::string_view> strangers;
  for (std::size_t i = 0; i < labels.ids.size(); ++i) {
    const std::span own(labels.labels.data() + labels.offsets[i],
                        labels.labels.data() + labels.offsets[i + 1]);
    if (own.size() > 1 && !is_multilabel) {
      fail<FileError>(name, "{} has {} labels; expected one", excerpt(labels.ids[i]), own.size());
    }
    const std::optional<NodeId> node = source.ids.find(labels.ids[i]);
    if (!node) {
      strangers.emplace_back(labels.ids[i]);
    } else if (is_multilabel) {
      float* const row = data.y.mutable_data<float>() + *node * width;
      std::fill_n(row, width, 0.0F);
      for (const std::int32_t label : own) row[label] = 1;
    } else if (is_regression) {
      const double value = parse_number(labels.classes[own[0]]).value_or(NAN);
      if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
        fail<FileError>(name, "expected a finite number as the label of {}, found {}",
                        excerpt(labels.ids[i]), excerpt(labels.classes[own[0]]));
      }
      data.y.mutable_data<float>()[*node] = static_cast<float>(value);
    } else {
      data.y.mutable_data<std::int64_t>()[*node] = own[0];
    }
  }
  if (!strangers.empty()) {
    const std::string sentence =
        fmt::format("{}: {} of its {} ids, such as {}, are not nodes", name, strangers.size(),
                    labels.ids.size(), excerpt(strangers[0]));
    if (strangers.size() == labels.ids.size()) throw FileError(sentence);
    source.summary.assumptions.push_back(sentence + ", and their labels were left out");
  }
  if (!is_regression) source.classes = labels.classes;
  if (data.target == TargetKind::kClasses) data.num_classes = std::ssize(labels.classes);
  const Split split = random_split(data.y, {.seed = options.seed});
  std::tie(data.train, data.val, data.test) = std::tie(split.train, split.val, split.test);
}

}  // namespace

bool NodeTables::is_given() const {
  return !more_edges.empty() || !features.empty() || !labels.empty() || has_table_options(edges) ||
         !edges.weight.empty() || edges.directed || edges.bipartite;
}

StreamedDataset join_tables(const std::filesystem::path& edges, const ReadOptions& options,
                            bool streams) {
  const NodeTables& tables = options.tables;
  const std::string name = edges.string();
  require<FileError>(options.split == 0, name, "split {} was asked for, but it has none",
                     options.split);
  InputPaths paths = tables.more_edges;
  paths.insert(paths.begin(), edges);
  const InputFormat format = input_format(paths);
  InputOptions reading = tables.edges;
  if (!reading.directed) reading.directed = format != InputFormat::kTable;
  const NamedGraph named = read_graph(paths, reading);
  require<FileError>(named.graph.is_square(), name,
                     "a model needs a square matrix, and this has {} rows and {} columns; "
                     "--undirected makes nodes of both",
                     named.graph.num_dst(), named.graph.num_src());
  require<FileError>(
      !named.ids.is_bipartite() || (tables.features.empty() && tables.labels.empty()), name,
      "it is bipartite, so an id in a table of nodes could name two of them");

  const auto source =
      std::make_shared<Provenance>(Provenance{named.ids, {}, tables, named.summary});
  if (format == InputFormat::kNpz || format == InputFormat::kOgb) {
    source->summary.assumptions.push_back(
        name + ": with options for edge files or tables, only its edges are read");
  }
  Dataset data;
  data.graph = named.graph;
  FeatureStream stream;
  if (!tables.features.empty()) {
    std::error_code ignored;
    const bool is_pipe =
        tables.features == "-" || std::filesystem::is_other(tables.features, ignored);
    const NodeFeatures features =
        streams && !is_pipe ? list_node_features(tables, stream) : read_node_features(tables);
    data.graph = renumbered(named, features.ids, tables.features.string());
    if (features.x.defined()) data.x = as_features(features.x);
    if (const std::int64_t more = features.ids.size() - named.ids.size(); more > 0) {
      std::int64_t first = 0;
      while (named.ids.find(features.ids[first])) ++first;
      source->summary.assumptions.push_back(
          fmt::format("{}: {} of its ids, such as {}, have no edge, and were taken as nodes too",
                      tables.features.string(), more, excerpt(features.ids[first])));
    }
    if (tables.feature_columns.empty() && !table::as_position(tables.label_column) &&
        table::find_given(features.columns, tables.label_column)) {
      source->summary.assumptions.push_back(
          fmt::format("{}: column {} was taken as a feature, though the labels have that name too; "
                      "--feature-columns names those to read",
                      tables.features.string(), excerpt(tables.label_column)));
    }
    source->ids = features.ids;
    source->tables.feature_columns = features.columns;
    append(source->summary, features.summary);
  }
  const bool is_stored = format == InputFormat::kGraphStore && reading.directed == true &&
                         reading.weight.empty() && !reading.bipartite &&
                         data.num_nodes() == named.ids.size();
  data.graph = data.graph.sorted();
  if (data.graph.is_weighted()) data.graph = data.graph.to(DType::kFloat32);
  if (options.with_targets && !tables.labels.empty()) add_targets(options, *source, data);
  data.source = source;
  return {std::move(data), std::move(stream), is_stored};
}

}  // namespace nearhop
