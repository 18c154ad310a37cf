#include <nearhop/datasets/whole.h>
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/encoding.h>
#include <nearhop/jobs/pair_file.h>
#include <nearhop/jobs/predict.h>
#include <nearhop/jobs/setup.h>
#include <nearhop/jobs/shares.h>
#include <nearhop/jobs/table_notes.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/index/gather.h>

#include <charconv>
#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kWhere = "predict";
// In the order of Data's alternatives.
constexpr std::array kDataNames{"a graph", "a collection of graphs", "triples",
                                "interactions of users and items"};

std::vector<std::int64_t> counting(std::int64_t count) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Tensor sigmoid(const Tensor& logits) {
  return apply_epilogue(logits, {.activation = Activation::kSigmoid});
}

// Labels that are all whole numbers are given as numbers, which an .npz file can hold too.
Field as_labels(const std::vector<std::int64_t>& classes, const std::vector<std::string>& labels) {
  std::vector<std::int64_t> numbers(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    std::from_chars(labels[i].data(), labels[i].data() + labels[i].size(), numbers[i]);
    if (std::to_string(numbers[i]) != labels[i]) return {"prediction", Tensor::of(classes), labels};
  }
  return {"prediction",
          labels.empty() ? Tensor::of(classes) : gather(Tensor::of(numbers), Tensor::of(classes))};
}

void add_classes(Table& table, const Tensor& logits, const std::vector<std::string>& labels) {
  Tensor probability = logits.to(DType::kFloat32).clone();
  std::vector<std::int64_t> classes(logits.rows());
  auto* const values = probability.mutable_data<float>();
  const std::int64_t count = logits.cols();
  parallel_each(logits.rows(), 16 * count, [&](std::int64_t i) {
    const std::span row(values + i * count, count);
    classes[i] = std::ranges::max_element(row) - row.begin();
    const float largest = row[classes[i]];
    double total = 0;
    for (float& value : row) total += value = std::exp(value - largest);
    for (float& value : row) value = static_cast<float>(value / total);
  });
  table.push_back(as_labels(classes, labels));
  table.push_back({.name = "probability", .values = probability, .headings = labels});
}

void add_results(Table& table, const Tensor& outputs, const Task& task) {
  if (task.outputs == OutputKind::kClasses) return add_classes(table, outputs, task.class_labels);
  if (task.outputs == OutputKind::kMultiLabel) {
    std::vector<std::int64_t> holds;
    for (const double logit : outputs.to_vector<double>()) holds.push_back(logit > 0 ? 1 : 0);
    table.push_back({"prediction", Tensor::of(holds, outputs.shape()), {}, task.class_labels});
    table.push_back({"probability", sigmoid(outputs), {}, task.class_labels});
  } else if (task.outputs == OutputKind::kRegression) {
    table.push_back({"prediction", outputs});
  } else {
    table.push_back({task.outputs == OutputKind::kEmbeddings ? "vector" : "output", outputs});
  }
}

void require_fit(const Architecture& architecture, const Task& task, const Data& data) {
  std::size_t expected = architecture.readout ? 1 : 0;
  if (architecture.links && architecture.links->decoder == Decoder::kDistMult) expected = 2;
  if (task.notes.contains(kNumUsersNote)) expected = 3;
  require(data.index() == expected, kWhere, "the model is for {}, but the data is {}",
          kDataNames.at(expected), kDataNames.at(data.index()));
  if (const auto* const facts = std::get_if<KnowledgeGraph>(&data)) {
    require(task.node_labels.empty() ||
                (facts->entities == task.node_labels && facts->relations == task.relation_labels),
            kWhere, "the data's entities and relations must be the model's, in the same order");
  } else if (const auto* const choices = std::get_if<Interactions>(&data)) {
    require(std::to_string(choices->num_users()) == task.notes.at(kNumUsersNote), kWhere,
            "the model is for {} users, but the data has {}", task.notes.at(kNumUsersNote),
            choices->num_users());
  } else if (const auto* const nodes = std::get_if<Dataset>(&data)) {
    const bool is_named = nodes->source != nullptr && !task.node_labels.empty();
    require(!is_named || ids_of(*nodes) == task.node_labels, kWhere,
            "the model has no features, and so knows only the {} nodes that it was trained on; "
            "the data's {} are not the same",
            task.node_labels.size(), nodes->num_nodes());
  }
}

Dataset graph_of(const Data& data, const ModelOptions& options, DType dtype) {
  if (const auto* const facts = std::get_if<KnowledgeGraph>(&data)) return training_graph(*facts);
  if (const auto* const choices = std::get_if<Interactions>(&data))
    return featureless(choices->graph);
  Dataset nodes = std::get<Dataset>(data);
  nodes.x = options.num_nodes == 0 && nodes.x.defined() ? nodes.x.to(dtype) : Features();
  // The last types may have no edge here.
  nodes.num_edge_types = options.num_relations;
  if (options.num_relations == 0) nodes.edge_type = {};
  return nodes;
}

// A row for each node: its number, any name, and in a bipartite graph its side.
Table node_fields(const Dataset* nodes, std::int64_t count, const Task& task) {
  if (nodes != nullptr && nodes->whole != nullptr)
    return {
        {.name = "node", .values = nodes->whole->nodes.to(DType::kInt64), .texts = ids_of(*nodes)}};
  const bool is_named = nodes != nullptr && nodes->source != nullptr;
  Table table{{"node", Tensor::of(counting(count)), is_named ? ids_of(*nodes) : task.node_labels}};
  if (is_named && nodes->source->ids.is_bipartite()) {
    std::vector<std::int64_t> sides(count, 1);
    std::fill_n(sides.begin(), nodes->source->ids.num_sources(), 0);
    table.push_back({"side", Tensor::of(sides), {"source", "target"}});
  }
  return table;
}

void keep_portion(Table& table, Portion portion) {
  for (Field& field : table) field.values = portion.of(field.values);
}

}  // namespace

DataOptions data_options_for(const Model& model, const NodeTables& tables) {
  const auto& notes = model.task().notes;
  const auto ranges = [&](const char* note) {
    return notes.contains(note) ? parse_label_ranges(notes.at(note)) : std::vector<LabelRange>();
  };
  return {.attributes = !notes.contains(kNoAttributesNote),
          .with_targets = false,
          .labels = {ranges(kNodeLabelsNote), ranges(kEdgeLabelsNote)},
          .tables = with_table_notes(tables, notes)};
}

Table predict(const Model& model, Data data, const PredictOptions& options) {
  const std::optional<Architecture> architecture = model.architecture();
  if (!architecture) fail(kWhere, "the model must be a built-in one; call any other directly");
  require(!model.is_training(), kWhere, "the model must be in evaluation mode; call eval()");
  require(options.pairs.empty() || architecture->links.has_value(), kWhere,
          "only a link model scores pairs");
  require_fit(*architecture, model.task(), data);
  const auto* const one_graph = std::get_if<Dataset>(&data);
  const bool is_part = one_graph != nullptr && one_graph->graph.is_part();
  require(!is_part || one_graph->whole != nullptr, kWhere,
          "a part must come from read_part() or take_part()");
  require(!is_part || (options.pairs.empty() && architecture->options.num_nodes == 0), kWhere,
          "for pairs, and for a model without features, each rank needs the whole graph");
  require(!is_part || !options.int8_features || options.ranks != nullptr, kWhere,
          "for int8 features on a part, its ranks must be given");
  const Ranks& holders = is_part ? or_alone(options.ranks) : alone();
  const Portion portion = portion_of(is_part ? alone() : or_alone(options.ranks));
  Table table = options.pairs.empty() ? Table() : read_pairs(options.pairs, data);
  keep_portion(table, portion);

  const NoGrad no_grad;
  const Tensor weight = model.parameters().front();
  const Device device = weight.device();
  const Autocast autocast(options.precision);
  require(weight.dtype() != DType::kFloat64 ||
              (options.precision == DType::kFloat32 && !options.int8_features),
          kWhere, "a lower precision needs a float32 model, found float64");
  require(!options.int8_features ||
              (std::holds_alternative<Dataset>(data) && architecture->options.in_channels > 0),
          kWhere, "int8 features are for a model that reads the node features of one graph");
  Tensor outputs;
  if (const auto* const graphs = std::get_if<GraphCollection>(&data)) {
    const Tensor own = portion.of(Tensor::of(counting(graphs->num_graphs())));
    outputs = encode_graphs(model, *graphs, own.to_vector<std::int64_t>(), device, options.budget);
    table.push_back({"graph", own});
  } else {
    Dataset nodes = graph_of(data, architecture->options, weight.dtype());
    if (options.int8_features && is_smaller_in_int8(holders, nodes.x, model.scaler())) {
      std::get<Dataset>(data).x = {};
      nodes.x = quantize_pooled(holders, nodes.x, model.scaler());
      release_cached_memory();
    }
    const Encoding encoding(model, nodes, device);
    const auto encode = [&] { return encoding.whole(); };
    outputs = options.budget ? run_within(*options.budget, encode) : encode();
  }
  outputs = widened(std::move(outputs));

  if (!options.pairs.empty()) {
    const auto* const choices = std::get_if<Interactions>(&data);
    std::vector<std::int64_t> dst = table.back().values.to_vector<std::int64_t>();
    for (std::int64_t& node : dst) node += choices != nullptr ? choices->num_users() : 0;
    const Tensor scores = dynamic_cast<const LinkModel&>(model).decoder()(
        outputs, table.front().values.to(device), Tensor::of(dst).to(device),
        table.size() == 3 ? table[1].values.to(device) : Tensor());
    table.push_back({"score", scores.to(Device{})});
    return table;
  }
  if (table.empty()) {
    table = node_fields(one_graph, outputs.rows(), model.task());
    keep_portion(table, portion);
    outputs = portion.of(outputs);
  }
  add_results(table, outputs.to(Device{}), model.task());
  return table;
}

}  // namespace nearhop
