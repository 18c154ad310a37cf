#include <nearhop/models/h2gcn.h>
#include <nearhop/models/options.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/multihop/multihop.h>

namespace nearhop {
namespace {

// Each round doubles the width.
std::int64_t joined_width(const ModelOptions& options) {
  require_layer_count("h2gcn", "num_layers", options.num_layers, 8);
  return options.hidden_channels * ((std::int64_t{2} << options.num_layers) - 1);
}

const std::array<Graph, 2>& neighbourhoods(const Graph& graph, DType dtype) {
  return graph.memo().get("h2gcn", static_cast<int>(dtype), [&] {
    const GcnOptions scaling{.add_self_loops = false, .dtype = dtype};
    return std::array{gcn_normalize(exact_hops(graph, 1), scaling),
                      gcn_normalize(exact_hops(graph, 2), scaling)};
  });
}

}  // namespace

H2GCN::H2GCN(const ModelOptions& options)
    : BuiltinModel(ModelKind::kH2gcn, options),
      embed_(add_module<Linear>("embed", LinearOptions{options.in_channels, options.hidden_channels,
                                                       false, Initializer::kGlorot})),
      classify_(
          add_module<Linear>("classify", LinearOptions{joined_width(options), options.out_channels,
                                                       false, Initializer::kGlorot})) {}

Tensor H2GCN::run(const Hops& hops, const Features& x, const ModelInputs& /*inputs*/) const {
  std::vector<Tensor> rounds{embed_(input(hops, x), {.activation = options().act})};
  const auto& [near, far] = neighbourhoods(hops.graph(0), accumulator_of(rounds[0].dtype()));
  for (int round = 0; round < options().num_layers; ++round) {
    rounds.push_back(concat({spmm(near, rounds.back()), spmm(far, rounds.back())}));
  }
  return classify_(dropout(concat(std::move(rounds)), in_training(options().dropout)));
}

}  // namespace nearhop
