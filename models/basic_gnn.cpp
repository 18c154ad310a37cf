#include <nearhop/graph/one_hot.h>
#include <nearhop/models/basic_gnn.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/stack_layer.h>

namespace nearhop {

BasicGNN::BasicGNN(ModelKind kind, const ModelOptions& options)
    : BuiltinModel(kind, options), jk_(add_module<JumpingKnowledge>("jk", options.jk)) {
  require(options.out_channels >= 0, name_of(kind), "out_channels must not be negative, found {}",
          options.out_channels);
  const bool has_output_layer = options.out_channels > 0 && options.jk == Jk::kNone;
  const std::int64_t hidden = options.hidden_channels;
  if (options.num_layers > 1 || !has_output_layer || options.in_channels == 0 || hidden < 0) {
    require_positive(name_of(kind), "hidden_channels", hidden);
  }
  add_encoder();
  for (int i = 0; i < options.num_layers; ++i) {
    const bool is_output = has_output_layer && i + 1 == options.num_layers;
    auto [module, conv] = make_stack_layer(kind, options, i == 0 ? first_channels() : hidden,
                                           is_output ? options.out_channels : hidden, is_output);
    adopt(fmt::format("{}.{}", kind == ModelKind::kMlp ? "lins" : "convs", i), std::move(module));
    layers_.push_back({.conv = std::move(conv), .is_output = is_output});
  }
  for (int i = 0; i < options.num_layers; ++i) {
    if (options.norm == Norm::kNone || layers_[i].is_output) break;
    layers_[i].norm = &adopt(fmt::format("norms.{}", i), make_norm(options.norm, hidden));
  }
  if (options.out_channels > 0 && !has_output_layer) {
    lin_ = &add_module<Linear>("lin", LinearOptions{joined_channels(), options.out_channels});
  }
}

void BasicGNN::add_encoder() {
  const ModelOptions& given = options();
  const std::array sources{given.in_channels != 0, !given.node_categories.empty(),
                           given.num_nodes != 0};
  require(std::ranges::count(sources, true) == 1, name_of(kind()),
          "give exactly one of in_channels, node_categories and num_nodes");
  if (!given.node_categories.empty()) {
    node_encoder_ = &add_module<Linear>(
        "node_encoder", LinearOptions{one_hot_width(given.node_categories), given.hidden_channels,
                                      false, Initializer::kGlorot});
  } else if (given.num_nodes != 0) {
    require_positive(name_of(kind()), "num_nodes", given.num_nodes);
    embedding_ =
        &add_module<Embedding>("embedding", glorot({given.num_nodes, given.hidden_channels}));
  }
}

std::int64_t BasicGNN::first_channels() const {
  return options().in_channels != 0 ? options().in_channels : options().hidden_channels;
}

std::int64_t BasicGNN::joined_channels() const {
  return options().hidden_channels * (options().jk == Jk::kCat ? options().num_layers : 1);
}

std::int64_t BasicGNN::out_channels() const {
  return options().out_channels > 0 ? options().out_channels : joined_channels();
}

bool BasicGNN::reads_edge_attr() const {
  return kind() == ModelKind::kGine || options().edge_dim.has_value();
}

Sampling BasicGNN::sampling(const Graph& graph) const {
  if (kind() == ModelKind::kGcn) return gcn_sampling(graph);
  const bool reads_weights = kind() == ModelKind::kGraphConv && graph.is_weighted();
  // The weights that blocks carry are scaled up to estimate a sum.
  require(!reads_weights || options().aggr.value_or(Reduce::kSum) == Reduce::kSum, name_of(kind()),
          "on a weighted graph, only the aggr 'sum' can use sampled blocks");
  return {graph,
          {.carry_weights = reads_weights,
           .edge_ids = reads_edge_attr() || kind() == ModelKind::kRgcn}};
}

Features BasicGNN::encode(const Hops& hops, const Features& x) const {
  const double probability = in_training(options().input_dropout);
  if (embedding_ != nullptr)
    return dropout(autocasted(hops.sources(embedding_->weight())), probability);
  if (node_encoder_ == nullptr) return input(hops, x);
  const std::vector<std::int64_t>& counts = options().node_categories;
  check_features(hops, x, std::ssize(counts));
  return (*node_encoder_)(one_hot("x", x.to_dense(), counts, node_encoder_->weight().dtype()),
                          {.dropout = probability});
}

Features BasicGNN::edge_features(const Hops& hops, int hop, const Tensor& edge_attr,
                                 DType dtype) const {
  if (!reads_edge_attr()) return {};
  require(edge_attr.defined(), name_of(kind()), "edge_attr is missing (undefined, or None)");
  Tensor rows = hops.edges(hop, edge_attr);
  if (options().edge_categories.empty()) return rows;
  return one_hot("edge_attr", rows, options().edge_categories, dtype);
}

Tensor BasicGNN::run_layers(const Hops& hops, const Features& x, const ModelInputs& inputs,
                            std::vector<Features>* earlier) const {
  Features hidden = encode(hops, x);
  const DType dtype = activation_dtype(hidden);
  Features edge_attr;
  for (int i = 0; i < options().num_layers; ++i) {
    const Layer& layer = layers_[i];
    if (earlier != nullptr) earlier->push_back(hidden);
    if (i == 0 || hops.is_sampled()) edge_attr = edge_features(hops, i, inputs.edge_attr, dtype);
    const Graph graph = kind() == ModelKind::kGcn
                            ? hops.gcn_graph(i, {.dtype = accumulator_of(dtype)})
                            : hops.graph(i);
    const Relations relations =
        kind() == ModelKind::kRgcn ? hops.edges(i, inputs.relations) : inputs.relations;
    const Features own = hops.destinations(i, hidden);
    const StackCall call{graph, hidden, hops.is_sampled() ? own : hidden, edge_attr, relations};

    Epilogue epilogue = layer.is_output ? Epilogue{} : between();
    if (options().residual && !layer.is_output && hidden.cols() == options().hidden_channels) {
      epilogue.addend = activations(own);
    }
    hidden = normalized(layer.norm, std::move(epilogue),
                        [&](Epilogue last) { return layer.conv(call, std::move(last)); });
  }
  return hidden.values();
}

std::vector<Features> BasicGNN::layer_results(const Graph& graph, const Features& x,
                                              const ModelInputs& inputs) const {
  std::vector<Features> results;
  Tensor last = run_layers(graph, x, inputs, &results);
  results.emplace_back(std::move(last));
  return results;
}

Tensor BasicGNN::run(const Hops& hops, const Features& x, const ModelInputs& inputs) const {
  const bool joins = options().jk == Jk::kCat || options().jk == Jk::kMax;
  std::vector<Features> earlier;
  Tensor last = run_layers(hops, x, inputs, joins ? &earlier : nullptr);
  std::vector<Tensor> results;
  for (std::size_t i = 1; i < earlier.size(); ++i) {
    results.push_back(hops.destinations(options().num_layers - 1, earlier[i].values()));
  }
  results.push_back(std::move(last));
  const Tensor joined = jk_(std::move(results));
  return lin_ != nullptr ? (*lin_)(joined) : joined;
}

}  // namespace nearhop
