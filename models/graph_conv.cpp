#include <nearhop/models/graph_conv.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>

namespace nearhop {

GraphConv::GraphConv(const Options& options)
    : aggr_(options.aggr),
      lin_rel_(add_module<Linear>(
          "lin_rel", LinearOptions{options.in_channels, options.out_channels, options.bias})),
      lin_root_(add_module<Linear>("lin_root",
                                   LinearOptions{options.dst_channels.value_or(options.in_channels),
                                                 options.out_channels, false})) {}

Tensor GraphConv::bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                            Epilogue epilogue, const Tensor& edge_weight) const {
  if (&x_src == &x_dst && awaits_cast(x_src)) {
    const Features x = activations(x_src);
    return bipartite(graph, x, x, std::move(epilogue), edge_weight);
  }
  if (x_dst.defined()) {
    require_dst_rows("GraphConv", x_dst.rows(), graph.num_dst());
    epilogue.addend = lin_root_(x_dst, {.addend = std::exchange(epilogue.addend, {})});
  }
  return lin_rel_.aggregated(
      graph, x_src, {.weight = edge_weight, .reduce = aggr_, .epilogue = std::move(epilogue)});
}

}  // namespace nearhop
