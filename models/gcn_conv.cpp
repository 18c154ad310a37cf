#include <nearhop/graph/normalize.h>
#include <nearhop/models/gcn_conv.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

GCNConv::GCNConv(const Options& options)
    : options_(options),
      lin_(add_module<Linear>("lin", LinearOptions{.in_channels = options.in_channels,
                                                   .out_channels = options.out_channels,
                                                   .bias = false,
                                                   .weight_initializer = Initializer::kGlorot})) {
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros({{options.out_channels}}));
}

Tensor GCNConv::operator()(const Graph& graph, const Features& x, Epilogue epilogue) const {
  const GcnOptions scaling{.add_self_loops = options_.add_self_loops,
                           .improved = options_.improved,
                           .dtype = lin_.weight().dtype()};
  const Graph adjacency = options_.normalize ? gcn_normalize(graph, scaling) : graph;
  epilogue = with_bias(std::move(epilogue), bias_);
  if (lin_.widens(x)) return lin_(spmm(adjacency, x.values()), std::move(epilogue));
  return spmm(adjacency, lin_(x), {.epilogue = std::move(epilogue)});
}

}  // namespace nearhop
