#include <nearhop/models/gin_conv.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/gine/gine.h>

namespace nearhop {

IsomorphismConv::IsomorphismConv(const GINConvOptions& options)
    : nn_(add_module<MLP>("nn", options.nn)), trains_eps_(options.train_eps) {
  const Tensor eps = Tensor::full({{1}}, options.eps);
  eps_ = trains_eps_ ? add_parameter("eps", eps) : add_buffer("eps", eps);
}

Tensor gin_own_term(const Graph& graph, Tensor x_dst, const Tensor& eps, bool trains_eps) {
  require_dst_rows("GINConv", x_dst.rows(), graph.num_dst());
  // Saves a pass in the usual case. Looking would make a GPU wait.
  if (!trains_eps && eps.device().is_cpu() && eps.item() == 0) return x_dst;
  const Tensor wide = widened(eps);
  return mul(std::move(x_dst), add(wide, Tensor::full(wide.spec(), 1, eps.device())).view({}));
}

GINConv::GINConv(const Options& options) : IsomorphismConv(options) {
  require(!options.edge_dim, "GINConv", "edge_dim is for GINEConv");
}

Tensor GINConv::bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                          Epilogue epilogue) const {
  if (&x_src == &x_dst && awaits_cast(x_src))
    return (*this)(graph, activations(x_src), std::move(epilogue));
  const Graph edges = graph.unweighted();
  const auto first = [&](const Linear& lin, Epilogue after) {
    if (lin.goes_last(edges, x_src)) {
      const Tensor total = aggregate_features(
          edges, x_src, {.epilogue = {.addend = own_term(edges, activations(x_dst))}});
      return lin(total, std::move(after));
    }
    const Tensor h_src = lin.project(x_src);
    Tensor own = own_term(edges, &x_src == &x_dst ? h_src : lin.project(x_dst));
    after.addend =
        after.addend.defined() ? add(std::move(own), autocasted(after.addend)) : std::move(own);
    return spmm(edges, h_src, {.epilogue = with_bias(std::move(after), lin.bias())});
  };
  return nn().starting_with(first, std::move(epilogue));
}

GINEConv::GINEConv(const Options& options) : IsomorphismConv(options) {
  if (!options.edge_dim) return;
  lin_ = &add_module<Linear>("lin", LinearOptions{*options.edge_dim, nn().in_channels()});
}

Tensor GINEConv::bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                           const Features& edge_attr, Epilogue epilogue) const {
  require_real("GINEConv", "edge_attr", edge_attr.values());
  if (&x_src == &x_dst && awaits_cast(x_src))
    return (*this)(graph, activations(x_src), edge_attr, std::move(epilogue));
  const std::int64_t width = lin_ != nullptr ? lin_->in_channels() : nn().in_channels();
  require(edge_attr.rows() == graph.num_edges() && edge_attr.cols() == width, "GINEConv",
          "edge_attr must have shape [{}, {}], found [{}, {}]", graph.num_edges(), width,
          edge_attr.rows(), edge_attr.cols());
  const Features rows = edge_attr.is_sparse() || edge_attr.values().rank() == 2
                            ? edge_attr
                            : edge_attr.values().view({graph.num_edges(), width});
  return nn()(
      gine_aggregate(graph, activations(x_src), lin_ != nullptr ? (*lin_)(rows) : activations(rows),
                     {.addend = own_term(graph, activations(x_dst))}),
      std::move(epilogue));
}

}  // namespace nearhop
