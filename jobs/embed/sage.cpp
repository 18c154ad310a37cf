#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/sampling/loader.h>
#include <nearhop/jobs/embed/features.h>
#include <nearhop/jobs/embed/networks.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/models/basic_gnn.h>
#include <nearhop/models/optimizer.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/loss/pointwise.h>
#include <nearhop/ops/pairs/pairs.h>

#include <cmath>

namespace nearhop {
namespace {

constexpr int kFanout = 10;
constexpr std::int64_t kStructureCols = 256;
constexpr int kStructureHops = 3;
constexpr const char* kStepsDone = "steps_done";
constexpr std::string_view kOptimizerPrefix = "adam.";

// For a graph without features: random numbers from each id, smoothed over a few hops so that
// nodes with the same surroundings get like rows, and the logarithm of the degree.
Tensor structural_features(const Graph& graph, const Ids& ids, RandomKey key, Device device) {
  const std::int64_t num_nodes = graph.num_dst();
  const CsrView csr(graph.structure());
  Tensor x = Tensor::empty({{num_nodes, kStructureCols}});
  auto* values = x.mutable_data<float>();
  parallel_each(num_nodes, kStructureCols, [&](std::int64_t node) {
    const RandomKey own = key.fork(ids.hash(node));
    for (std::int64_t col = 0; col < kStructureCols; ++col) {
      values[node * kStructureCols + col] = static_cast<float>(own.uniform(col) - 0.5);
    }
  });
  const Graph step = gcn_normalize(graph.unweighted().to(device));
  x = x.to(device);
  for (int hop = 0; hop < kStructureHops; ++hop) x = spmm(step, x);
  x = unit_vectors(x.to(Device{}));
  values = x.mutable_data<float>();
  for (std::int64_t node = 0; node < num_nodes; ++node) {
    values[node * kStructureCols] = std::log1p(static_cast<float>(csr.degree(node)));
  }
  return x;
}

Features features_for(const EmbedTask& task, RandomKey key) {
  const MethodSettings& settings = task.settings();
  const std::filesystem::path& path = settings.files.at("features");
  const Features x = path.empty()
                         ? structural_features(task.graph(), task.ids(), key, settings.device)
                         : read_features_of(task.ids(), {.features = path});
  return scale_features(x, Scaling::kColumns);
}

// Each link once. Loops say nothing about two nodes.
EdgeList links_of(const Graph& graph, bool is_directed) {
  const CsrView csr(graph.structure());
  std::vector<NodeId> src;
  std::vector<NodeId> dst;
  for (NodeId node = 0; node < csr.num_dst; ++node) {
    for (const NodeId other : csr.row(node)) {
      if (other == node || (other > node && !is_directed)) continue;
      src.push_back(other);
      dst.push_back(node);
    }
  }
  return {Tensor::of(src), Tensor::of(dst)};
}

MethodState state_of(const Model& model, const Optimizer& optimizer, std::int64_t steps_done) {
  MethodState state{{kStepsDone, Tensor::of(std::vector{steps_done})}};
  for (const auto& [name, tensor] : model.state_dict()) state[name] = tensor.detach().to(Device{});
  for (const auto& [name, tensor] : optimizer.state_dict(model.named_parameters())) {
    state[std::string(kOptimizerPrefix) + name] = tensor;
  }
  return state;
}

// Returns the steps that were done.
std::int64_t restore(const MethodState& state, Model& model, Optimizer& optimizer) {
  if (state.empty()) return 0;
  std::vector<NamedTensor> weights;
  std::vector<NamedTensor> moments;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(kOptimizerPrefix)) {
      moments.push_back({name.substr(kOptimizerPrefix.size()), tensor});
    } else if (name != kStepsDone) {
      weights.push_back({name, tensor});
    }
  }
  model.load_state_dict(weights);
  optimizer.load_state_dict(model.named_parameters(), moments);
  return *state.at(kStepsDone).data<std::int64_t>();
}

Tensor loss_of(const Model& model, const MiniBatch& batch) {
  const Tensor z = model(batch, batch.x);
  const Tensor positive = pair_dot(z, z, batch.positive.src, batch.positive.dst);
  const Tensor negative = pair_dot(z, z, batch.negative.src, batch.negative.dst);
  const Tensor targets = concat(
      {Tensor::full(positive.spec(), 1, z.device()), Tensor::zeros(negative.spec(), z.device())},
      0);
  return binary_cross_entropy_with_logits(concat({positive, negative}, 0), targets);
}

// The weights are few, so the steps that they need do not grow with the graph.
void train_on_links(EmbedTask& task, const Graph& graph, const Features& x, Model& model) {
  const MethodSettings& settings = task.settings();
  const EdgeList links = links_of(graph, task.size().directed);
  const std::int64_t num_nodes = graph.num_dst();
  const std::int64_t boundary = task.ids().is_bipartite() ? task.ids().num_sources() : 0;
  const bool has_direction = task.size().directed && boundary == 0;
  const std::int64_t num_pairs = boundary > 0
                                     ? boundary * (num_nodes - boundary)
                                     : num_nodes * (num_nodes - 1) / (has_direction ? 1 : 2);
  // With no links, or nothing else, there is nothing to tell apart.
  if (links.src.numel() == 0 || links.src.numel() == num_pairs) return;
  // A batch's own links pass no messages, so it must be a small part of them.
  const auto batch_size =
      std::clamp<std::int64_t>(links.src.numel() / 8, 1, settings.whole("batch_size"));
  const NegativeOptions pairs{has_direction ? LinkKind::kDirected : LinkKind::kUndirected,
                              boundary};
  const LinkNeighborLoader loader(graph, x, links,
                                  {.fanouts = std::vector(settings.whole("layers"), kFanout),
                                   .batch_size = batch_size,
                                   .drop_last = true,
                                   .seed = settings.seed,
                                   .device = settings.device},
                                  {.pairs = pairs});
  Adam adam(model.parameters());
  const std::int64_t steps = settings.whole("steps");
  for (std::int64_t step = restore(task.take_saved_state(), model, adam); step < steps; ++step) {
    adam.set_lr(settings.numbers.at("lr") *
                (1 - static_cast<double>(step) / static_cast<double>(steps)));
    adam.zero_grad();
    loss_of(model, loader.batch(step / loader.num_batches(), step % loader.num_batches()))
        .backward();
    adam.step();
    task.progress(step + 1, steps);
    task.checkpoint([&] { return state_of(model, adam, step + 1); });
  }
}

Tensor run_sage(EmbedTask& task) {
  const MethodSettings& settings = task.settings();
  const RandomKey key(~settings.seed);
  const Features x = features_for(task, key.fork(0));
  const Graph graph = task.graph().unweighted();
  const RandomScope own_weights(key.fork(1));
  GraphSAGE model({.in_channels = x.cols(),
                   .hidden_channels = settings.dim,
                   .num_layers = static_cast<int>(settings.whole("layers")),
                   .out_channels = settings.dim});
  model.to(settings.device);
  train_on_links(task, graph, x, model);
  model.eval();
  const NoGrad no_grad;
  return model(graph.to(settings.device), x.to(settings.device));
}

MethodNeeds sage_needs(const GraphSize& size, const MethodSettings& settings) {
  const std::int64_t dim = settings.dim;
  const std::int64_t layers = settings.whole("layers");
  const std::int64_t weight_bytes = 4 * 2 * dim * (kStructureCols + layers * dim);
  // The nodes that a batch reaches, and then their results and gradients in each layer.
  std::int64_t reached = 4 * settings.whole("batch_size");
  std::int64_t batch_bytes = 0;
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    reached = std::min(reached * (kFanout + 1), size.num_nodes);
    batch_bytes += reached * 4 * (2 * kStructureCols + 4 * dim + 8 * kFanout);
  }
  const std::int64_t node_bytes = 4 * (3 * kStructureCols + 3 * dim) + 200;
  return {.memory_bytes =
              size.num_nodes * node_bytes + size.num_edges * 80 + batch_bytes + 8 * weight_bytes,
          .state_bytes = 3 * weight_bytes};
}

}  // namespace

EmbedMethod sage_method() {
  using Kind = MethodParameter::Kind;
  return {.name = "sage",
          .parameters = {kFeaturesParameter,
                         {"layers", "Layers of the network", Kind::kWhole, 2, 1, 8},
                         {"steps", "Steps of training", Kind::kWhole, 200, 1},
                         {"batch_size", "Links in each step", Kind::kWhole, 512, 1, 1 << 24},
                         {"lr", "The first learning rate", Kind::kReal, 0.003, 1e-9, 1}},
          .runs_on_gpu = true,
          .needs = sage_needs,
          .run = run_sage};
}

}  // namespace nearhop
