// The layers of sweep/layer_settings.py.
#include "feature.h"

#include <numeric>

namespace sweep {
namespace {

constexpr std::int64_t kLayerHeads = 4;
constexpr int kLayerHops = 2;
constexpr double kLayerAlpha = 0.1;
constexpr std::int64_t kLayerEdgeDim = 8;
constexpr std::int64_t kLayerRelations = 4;
constexpr int kLayerGradient = 9;
constexpr int kFirstParameter = 10;

std::int64_t out_channels(const Case& c) { return std::min<std::int64_t>(c.width, 64); }

using LayerCall = std::function<nh::Tensor(const nh::Tensor& x)>;

/// `prepare` does what is done once for a graph.
Method layer_method(const Case& c, nh::Module& layer, std::int64_t result_width,
                    std::function<LayerCall()> prepare) {
  Tensors leaves{c.values(0, {c.num_nodes(), c.width})};
  std::vector<nh::NamedTensor> parameters = layer.named_parameters();
  std::ranges::sort(parameters, {}, &nh::NamedTensor::name);
  for (int number = kFirstParameter; auto& [name, parameter] : parameters) {
    parameter.copy_from(c.values(number++, parameter.shape()));
    leaves.push_back(parameter);
  }
  for (nh::Tensor& leaf : leaves) leaf.set_requires_grad(c.backward);
  const nh::Tensor grad =
      c.backward ? c.values(kLayerGradient, {c.num_nodes(), result_width}) : nh::Tensor();
  return [leaves, grad, prepare = std::move(prepare)]() -> Call {
    return [leaves, grad, forward = prepare()] {
      Tensors results{forward(leaves[0])};
      if (grad.defined()) results.push_back(nh::gradients(results, {grad}, leaves)[0]);
      return results;
    };
  };
}

/// The layer is called with the graph, x, and then `more`.
template <class Layer, class... More>
Method convolving(const Case& c, const typename Layer::Options& options, std::int64_t result_width,
                  const More&... more) {
  const auto layer = std::make_shared<Layer>(options);
  return layer_method(c, *layer, result_width, [=]() -> LayerCall {
    return [=, graph = c.make_graph()](const nh::Tensor& x) { return (*layer)(graph, x, more...); };
  });
}

template <class Layer>
Method plain_layer(const Case& c) {
  return convolving<Layer>(c, {c.width, out_channels(c)}, out_channels(c));
}

template <class Layer>
Method attention_layer(const Case& c) {
  const std::int64_t each = nh::ceil_div(out_channels(c), kLayerHeads);
  return convolving<Layer>(c, {c.width, each, kLayerHeads}, each * kLayerHeads);
}

nh::MLPOptions gin_mlp(const Case& c) {
  return {.channel_list = {c.width, out_channels(c), out_channels(c)}, .norm = nh::Norm::kNone};
}

Method rgcn_layer(const Case& c) {
  const auto layer = std::make_shared<nh::RGCNConv>(
      nh::RGCNConvOptions{c.width, out_channels(c), kLayerRelations});
  std::vector<std::int64_t> types(c.num_edges());
  std::iota(types.begin(), types.end(), 0);
  for (std::int64_t& type : types) type %= kLayerRelations;
  return layer_method(c, *layer, out_channels(c), [=, type = nh::Tensor::of(types)]() -> LayerCall {
    const nh::Relations relations(c.make_graph(), type, kLayerRelations);
    return [=](const nh::Tensor& x) { return (*layer)(relations, x); };
  });
}

Features layers_features() {
  return {
      {"GCNConv", plain_layer<nh::GCNConv>},
      {"SAGEConv", plain_layer<nh::SAGEConv>},
      {"GraphConv", plain_layer<nh::GraphConv>},
      {"GATConv", attention_layer<nh::GATConv>},
      {"GATv2Conv", attention_layer<nh::GATv2Conv>},
      {"TransformerConv", attention_layer<nh::TransformerConv>},
      {"RGCNConv", rgcn_layer},
      {"LGConv", [](const Case& c) { return convolving<nh::LGConv>(c, {}, c.width); }},
      {"APPNP",
       [](const Case& c) { return convolving<nh::APPNP>(c, {kLayerHops, kLayerAlpha}, c.width); }},
      {"SGConv",
       [](const Case& c) {
         return convolving<nh::SGConv>(c, {c.width, out_channels(c), kLayerHops}, out_channels(c));
       }},
      {"GCN2Conv",
       [](const Case& c) {
         return convolving<nh::GCN2Conv>(c, {c.width, kLayerAlpha, 0.5, 1}, c.width,
                                         c.values(1, {c.num_nodes(), c.width}));
       }},
      {"GINConv",
       [](const Case& c) { return convolving<nh::GINConv>(c, {gin_mlp(c)}, out_channels(c)); }},
      {"GINEConv", [](const Case& c) {
         return convolving<nh::GINEConv>(c, {.nn = gin_mlp(c), .edge_dim = kLayerEdgeDim},
                                         out_channels(c),
                                         c.values(1, {c.num_edges(), kLayerEdgeDim}));
       }}};
}

const Enrol kLayers(layers_features);

}  // namespace
}  // namespace sweep
