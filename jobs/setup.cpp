#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/setup.h>
#include <nearhop/jobs/situation.h>
#include <nearhop/jobs/supervision.h>
#include <nearhop/jobs/table_notes.h>
#include <nearhop/jobs/tasks.h>
#include <nearhop/models/precision.h>

namespace nearhop {
namespace {

class Builder {
 public:
  Builder(const Recipe& recipe, const Data& data)
      : recipe_(recipe),
        run_(data, recipe.task, recipe.model),
        batching_{recipe.batch_size, recipe.fanouts, recipe.seed, recipe.ranks} {}

  Setup operator()(Dataset& data) {
    require(!data.graph.is_part() || run_.job == Job::kNodes, "train",
            "for links, each rank needs the whole graph, and not a part");
    const Ranks& holders = data.graph.is_part() ? or_alone(recipe_.ranks) : alone();
    data.x = std::exchange(run_.x, {});
    if (data.x.defined()) {
      setup_.scaler = fit_pooled_scaler(holders, data.x, recipe_.scaling);
      data.x = setup_.scaler(data.x);
    }
    if (!run_.takes("edge_dim")) data.edge_attr = {};
    if (!run_.takes("num_relations")) data.edge_type = {};
    describe_inputs(data.x, data.edge_attr, data.num_nodes(), data.num_edge_types);
    if (data.source != nullptr) describe_source(*data.source);
    if (run_.job == Job::kNodes) {
      describe_targets(data, holders);
      options().out_channels = data.num_outputs();
      const int parts_to_come = or_alone(recipe_.ranks).size() / holders.size();
      Model& model = build(data.num_nodes() / parts_to_come, data.graph.device());
      return finish(node_objective(model, data, batching_, setup_.task.target_std));
    }
    LinkModel& model = build_for_links({}, data.num_nodes(), data.graph.device());
    const LinkSplit split = split_links(
        data.graph, {.val = recipe_.val_share, .test = recipe_.test_share, .seed = recipe_.seed});
    return finish(link_objective(model, data, split, batching_, recipe_.negatives));
  }

  Setup operator()(GraphCollection& data) {
    if (run_.x.defined() && count_selected(data.train) > 0) {
      setup_.scaler = fit_scaler(batch_graphs(data, selected_rows(data.train)).x, recipe_.scaling);
      data.x = setup_.scaler(data.x).values();
    }
    const bool has_categories = !data.edge_categories.empty();
    if (!run_.takes(has_categories ? "edge_categories" : "edge_dim")) data.edge_attr = {};
    if (data.edge_attr.defined()) options().edge_categories = data.edge_categories;
    options().node_categories = data.node_categories;
    note_features(data);
    describe_inputs(run_.x, has_categories ? Tensor() : data.edge_attr, 0, 0);
    describe_targets(data, alone());
    for (const std::int64_t label : data.class_labels)
      setup_.task.class_labels.push_back(std::to_string(label));
    if (!run_.takes("jk")) options().out_channels = recipe_.hidden;
    // Dropout after pooling needs a layer to follow: a hidden one, or a head for each layer.
    architecture_.readout = {
        .pooling = parse_reduce(recipe_.pooling),
        .out_channels = data.num_outputs(),
        .num_layers = recipe_.readout_dropout > 0 && !recipe_.pool_layers ? 2 : 1,
        .dropout = recipe_.readout_dropout,
        .per_layer = recipe_.pool_layers};
    const std::int64_t own_graphs = count_selected(data.train) / or_alone(recipe_.ranks).size();
    Model& model = build(recipe_.batch_size > 0 ? 1 : own_graphs, Device{});
    return finish(graph_objective(model, data, batching_, setup_.task.target_std));
  }

  Setup operator()(const KnowledgeGraph& data) {
    describe_inputs({}, {}, data.num_entities(), 2 * data.num_relations());
    setup_.task.node_labels = data.entities;
    setup_.task.relation_labels = data.relations;
    LinkModel& model =
        build_for_links({Decoder::kDistMult, data.num_relations()}, data.num_entities(), Device{});
    return finish(triple_objective(model, data, batching_, recipe_.negatives));
  }

  Setup operator()(const Interactions& data) {
    describe_inputs({}, {}, data.graph.num_dst(), 0);
    setup_.task.notes[kNumUsersNote] = std::to_string(data.num_users());
    LinkModel& model = build_for_links({}, data.graph.num_dst(), data.graph.device());
    return finish(recommendation_objective(model, data, batching_,
                                           {recipe_.val_share, recipe_.embedding_decay}));
  }

 private:
  ModelOptions& options() { return architecture_.options; }

  void describe_inputs(const Features& x, const Tensor& edge_attr, std::int64_t num_nodes,
                       std::int64_t num_relations) {
    if (x.defined()) {
      options().in_channels = x.cols();
      dtype_ = x.dtype();
    } else {
      options().num_nodes = num_nodes;
    }
    if (edge_attr.defined()) options().edge_dim = edge_attr.cols();
    if (run_.takes("num_relations")) options().num_relations = num_relations;
  }

  void describe_source(const Provenance& source) {
    Task& task = setup_.task;
    if (run_.job == Job::kNodes) task.class_labels = source.classes;
    for (std::int64_t node = 0; node < options().num_nodes; ++node)
      task.node_labels.emplace_back(source.ids[node]);
    add_table_notes(source.tables, task.notes);
  }

  void note_features(const GraphCollection& data) {
    auto& notes = setup_.task.notes;
    if (data.left_out_attributes) notes[kNoAttributesNote] = "true";
    if (!data.labels.nodes.empty()) notes[kNodeLabelsNote] = format_label_ranges(data.labels.nodes);
    if (!data.labels.edges.empty() && data.edge_attr.defined())
      notes[kEdgeLabelsNote] = format_label_ranges(data.labels.edges);
  }

  template <class Labelled>
  void describe_targets(Labelled& data, const Ranks& holders) {
    Task& task = setup_.task;
    task.outputs = parse_enum<OutputKind>("train", kOutputKindNames, to_string(data.target));
    if (data.target != TargetKind::kRegression) return;
    Standardized targets = standardize_targets(data.y, data.train, holders);
    data.y = targets.y;
    task.target_mean = std::move(targets.mean);
    task.target_std = std::move(targets.std);
  }

  // A lower bound, so that no run that would fit is refused.
  double training_bytes(std::int64_t rows) const {
    const ModelOptions& model = architecture_.options;
    const auto in = static_cast<double>(model.in_channels + model.num_nodes);
    const auto hidden = static_cast<double>(recipe_.hidden) * static_cast<double>(recipe_.heads);
    const bool is_deep = run_.job != Job::kNodes || (run_.takes("dropout") && recipe_.layers > 1);
    const double out = run_.job == Job::kNodes ? static_cast<double>(model.out_channels) : 0;
    const bool stacks_weights = run_.takes("norm") || run_.kind == ModelKind::kGcnii;
    const double inner = stacks_weights ? std::max(recipe_.layers - 2, 0) : 0;
    const double weights = is_deep ? hidden * (in + inner * hidden + out) : in * out;
    // A full batch keeps each hidden layer's output. Evaluation needs one, and the result.
    const double kept = recipe_.batch_size == 0 && stacks_weights ? recipe_.layers : 1;
    const double per_row = (is_deep ? kept * hidden : 0) + out;
    constexpr double kCopiesOfWeights = 3;  // themselves, their gradient, and the optimiser's state
    const auto item = static_cast<double>(size_of(parse_precision(recipe_.precision)));
    return sizeof(float) * kCopiesOfWeights * weights + item * per_row * static_cast<double>(rows);
  }

  void describe_layers() {
    ModelOptions& model = options();
    architecture_.kind = run_.kind;
    model.num_layers = recipe_.layers;
    model.heads = recipe_.heads;
    if (run_.takes("hidden_channels")) model.hidden_channels = recipe_.hidden * recipe_.heads;
    if (run_.takes("output_heads")) model.output_heads = 1;
    if (run_.takes("dropout")) model.dropout = recipe_.dropout;
    model.input_dropout = recipe_.input_dropout;
    model.attention_dropout = recipe_.attention_dropout;
    model.edge_dropout = recipe_.edge_dropout;
    model.act = parse_activation(recipe_.activation);
    model.norm = parse_norm(recipe_.norm);
    model.residual = recipe_.residual;
    model.jk = parse_jk(recipe_.jk);
    if (!recipe_.aggr.empty()) model.aggr = parse_reduce(recipe_.aggr);
    model.train_eps = recipe_.train_eps;
    if (recipe_.bases != 0) model.num_bases = recipe_.bases;
    model.K = recipe_.steps;
    model.alpha = recipe_.alpha;
    model.theta = recipe_.theta;
  }

  // Only a hidden layer that keeps its input's width can add that input.
  void check_residual() const {
    const ModelOptions& model = architecture_.options;
    const int hidden_layers =
        model.num_layers - (model.out_channels > 0 && model.jk == Jk::kNone ? 1 : 0);
    const bool first_fits = model.in_channels == 0 || model.in_channels == model.hidden_channels;
    require(
        !model.residual || hidden_layers > (first_fits ? 0 : 1), "train",
        "--residual does not apply: no hidden layer has an input of its own width; add a layer");
  }

  Model& build(std::int64_t rows, Device of_data) {
    const Device device = recipe_.device.value_or(of_data);
    require_memory(fmt::format("training {} layers of width {}", recipe_.layers, recipe_.hidden),
                   training_bytes(rows), device);
    describe_layers();
    if (architecture_.links && run_.takes("out_channels"))
      options().out_channels = recipe_.hidden * recipe_.heads;
    check_residual();
    setup_.model = make_model(architecture_);
    setup_.model->to(dtype_);
    setup_.model->to(device);
    return *setup_.model;
  }

  LinkModel& build_for_links(const LinkDecoding& decoding, std::int64_t rows, Device of_data) {
    architecture_.links = decoding;
    setup_.task.outputs = OutputKind::kEmbeddings;
    return dynamic_cast<LinkModel&>(build(rows, of_data));
  }

  Setup finish(std::unique_ptr<Objective> objective) {
    setup_.objective = std::move(objective);
    return std::move(setup_);
  }

  const Recipe& recipe_;
  Situation run_;
  Batching batching_;
  Architecture architecture_;
  DType dtype_ = DType::kFloat32;
  Setup setup_;
};

}  // namespace

Setup set_up(const Recipe& recipe, Data data) { return std::visit(Builder(recipe, data), data); }

}  // namespace nearhop
