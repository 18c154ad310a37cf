#include <nearhop/graph/sampling/own_rows.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/sage_conv.h>
#include <nearhop/ops/concat/concat.h>

namespace nearhop {

SAGEConv::SAGEConv(const Options& options)
    : aggr_(options.aggr),
      lin_l_(add_module<Linear>("lin_l", LinearOptions{.in_channels = options.in_channels,
                                                       .out_channels = options.out_channels,
                                                       .bias = options.bias})) {
  if (!options.root_weight) return;
  lin_r_ = &add_module<Linear>(
      "lin_r", LinearOptions{.in_channels = options.dst_channels.value_or(options.in_channels),
                             .out_channels = options.out_channels,
                             .bias = false});
}

Tensor SAGEConv::bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                           Epilogue epilogue) const {
  if (&x_src == &x_dst && awaits_cast(x_src))
    return (*this)(graph, activations(x_src), std::move(epilogue));
  if (lin_r_ != nullptr && x_dst.defined()) {
    require_dst_rows("SAGEConv", x_dst.rows(), graph.num_dst());
    epilogue.addend = (*lin_r_)(x_dst, {.addend = std::exchange(epilogue.addend, {})});
  }
  return lin_l_.aggregated(graph.unweighted(), x_src,
                           {.reduce = aggr_, .epilogue = std::move(epilogue)});
}

Tensor SAGEConv::on_block(const Graph& block, const Tensor& x, Epilogue epilogue) const {
  const std::int64_t width = lin_l_.in_channels();
  require_real("SAGEConv", "x", x);
  require_spec("SAGEConv", "x", x, {{block.num_src(), width}, x.dtype()});
  if (lin_r_ == nullptr || lin_r_->in_channels() != width || !block.device().is_cpu() ||
      !lin_l_.goes_last(block, x)) {
    return bipartite(block, x, x.narrow(0, 0, block.num_dst()), std::move(epilogue));
  }
  // With both terms side by side, one product does for two, and no sum passes through memory.
  const Tensor both = aggregate_features(with_own_rows(block), x, {.reduce = aggr_});
  return project_features(both.view({block.num_dst(), 2 * width}),
                          concat({lin_l_.weight(), lin_r_->weight()}),
                          with_bias(std::move(epilogue), lin_l_.bias()));
}

}  // namespace nearhop
