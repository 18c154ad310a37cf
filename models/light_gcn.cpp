#include <nearhop/engine/autocast.h>
#include <nearhop/models/light_gcn.h>
#include <nearhop/models/linear.h>
#include <nearhop/models/options.h>
#include <nearhop/models/scaled_edges.h>
#include <nearhop/ops/elementwise/elementwise.h>

namespace nearhop {
namespace {

Tensor first_embeddings(const ModelOptions& options) {
  require_positive("lightgcn", "num_nodes", options.num_nodes);
  require_positive("lightgcn", "hidden_channels", options.hidden_channels);
  return glorot({options.num_nodes, options.hidden_channels});
}

}  // namespace

Tensor LGConv::operator()(const Graph& graph, const Tensor& x, Epilogue epilogue,
                          const Tensor& edge_weight) const {
  require_real("LGConv", "x", x);
  const GcnOptions scaling{.add_self_loops = false, .dtype = accumulator_of(x.dtype())};
  return aggregate(scaled_edges(graph, edge_weight, normalize_, scaling), x, std::move(epilogue));
}

LightGCN::LightGCN(const ModelOptions& options)
    : BuiltinModel(ModelKind::kLightGcn, options),
      embedding_(add_module<Embedding>("embedding", first_embeddings(options))),
      conv_(add_module<LGConv>("conv", LGConvOptions{.normalize = false})),
      alpha_(add_buffer(
          "alpha", Tensor::full({{options.num_layers + 1}}, 1.0 / (options.num_layers + 1)))) {}

// Horner's rule, a0 x + A (a1 x + A (...)), makes each layer one SpMM.
Tensor LightGCN::run(const Hops& hops, const Features& /*x*/, const ModelInputs& /*inputs*/) const {
  const Tensor x = autocasted(hops.sources(embedding_.weight()));
  const auto alpha = [&](int layer) { return widened(alpha_.narrow(0, layer, 1).view({})); };
  const GcnOptions scaling{.add_self_loops = false, .dtype = accumulator_of(x.dtype())};
  const int layers = options().num_layers;
  Tensor term = mul(x, alpha(layers));
  Tensor total = term;
  for (int hop = 0; hop < layers; ++hop) {
    const int layer = layers - 1 - hop;
    // Equal shares, the usual case, need one product. Looking would make a GPU wait.
    if (!alpha_.device().is_cpu() || alpha(layer).item() != alpha(layer + 1).item()) {
      term = mul(x, alpha(layer));
    }
    total = conv_(hops.gcn_graph(hop, scaling), total, {.addend = hops.destinations(hop, term)});
  }
  return total;
}

}  // namespace nearhop
