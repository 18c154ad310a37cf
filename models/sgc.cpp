#include <nearhop/models/options.h>
#include <nearhop/models/scaled_edges.h>
#include <nearhop/models/sgc.h>

namespace nearhop {

SGConv::SGConv(const Options& options)
    : options_(options),
      lin_(add_module<Linear>(
          "lin", LinearOptions{options.in_channels, options.out_channels, options.bias})) {
  require_layer_count("SGConv", "K", options.K);
}

Tensor SGConv::operator()(const Hops& hops, const Features& x, Epilogue epilogue,
                          const Tensor& edge_weight) const {
  const GcnOptions scaling{.add_self_loops = options_.add_self_loops,
                           .dtype = accumulator_of(lin_.weight().dtype())};
  const HopEdges edges(hops, options_.K, edge_weight, /*normalize=*/true, scaling);
  const auto smoothed = [&](Features h, Epilogue after) {
    const int last = options_.K - 1;
    for (int hop = 0; hop < last; ++hop) h = aggregate(edges.at(hop), h);
    return aggregate(edges.at(last), h, std::move(after));
  };
  // In training, constant features that go first need no backward pass, and can be hoisted.
  const bool is_constant =
      !x.is_sparse() && !x.values().requires_grad() && !edge_weight.requires_grad();
  if (lin_.goes_last(hops.graph(0), x) || (is_constant && is_training())) {
    return lin_(smoothed(x, {}), std::move(epilogue));
  }
  return smoothed(lin_.project(x), with_bias(std::move(epilogue), lin_.bias()));
}

SGC::SGC(const ModelOptions& options)
    : BuiltinModel(ModelKind::kSgc, options),
      conv_(add_module<SGConv>("convs.0", SGConvOptions{options.in_channels, options.out_channels,
                                                        options.num_layers})) {}

}  // namespace nearhop
