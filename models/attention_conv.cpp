#include <nearhop/engine/check.h>
#include <nearhop/graph/loops.h>
#include <nearhop/models/attention_conv.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/index/segment.h>

namespace nearhop {
namespace {

// For each looped edge, its old features or the fill.
Tensor with_loop_rows(const LoopedGraph& looped, const Tensor& edge_attr,
                      std::optional<double> fill_value) {
  const Tensor kept = gather(edge_attr, looped.kept);
  const std::int64_t num_loops = looped.replaced.numel();
  const Tensor fill =
      fill_value
          ? Tensor::full({{num_loops, kept.cols()}, kept.dtype()}, *fill_value, kept.device())
          : scatter(kept, looped.graph.local().edges().dst.narrow(0, 0, kept.rows()),
                    looped.graph.num_dst(), Reduce::kMean)
                .narrow(0, 0, num_loops);
  return concat({kept, fill}, 0);
}

}  // namespace

AttentionConv::AttentionConv(const Layout& layout) : layout_(layout) {
  require(layout.heads > 0 && layout.out_channels > 0, layout.name,
          "heads and out_channels must be positive, found {} and {}", layout.heads,
          layout.out_channels);
  require(layout.dropout >= 0 && layout.dropout <= 1, layout.name,
          "dropout must be from 0 to 1, found {}", layout.dropout);
  static_cast<void>(Shape{layout.heads, layout.out_channels});  // refuses a product that overflows
}

Tensor AttentionConv::bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                                AttentionCall call) const {
  const std::int64_t dst_rows = x_dst.defined() ? x_dst.rows() : graph.num_dst();
  require(
      x_src.rows() == graph.num_src() && dst_rows == graph.num_dst(), layout_.name,
      "x must have a row for each of the graph's {} sources and {} destinations, found {} and {}",
      graph.num_src(), graph.num_dst(), x_src.rows(), dst_rows);
  call.epilogue = autocasted(std::move(call.epilogue));
  // Each side is projected up to three times.
  const auto cast = [](const Features& x) { return awaits_cast(x) ? Features(activations(x)) : x; };
  const Features src = cast(x_src);
  if (are_same(x_src, x_dst)) return convolve(graph, src, src, std::move(call));
  return convolve(graph, src, cast(x_dst), std::move(call));
}

Tensor AttentionConv::attend(const Graph& graph, AttentionCall call, const Attend& op) const {
  Tensor edge = call.edge_attr;
  if (edge.defined()) {
    require(layout_.edge_dim.has_value(), layout_.name, "edge_attr needs a layer with an edge_dim");
    if (edge.rank() == 1) edge = edge.view({edge.rows(), 1});
    require_spec(layout_.name, "edge_attr", edge,
                 {{graph.num_edges(), layout_.edge_dim.value_or(0)}, edge.dtype()});
  }
  Graph edges = graph.unweighted();
  if (layout_.add_self_loops && (edge.defined() || call.weights != nullptr)) {
    const LoopedGraph looped = replace_self_loops(graph);
    edges = looped.graph;
    if (edge.defined()) edge = with_loop_rows(looped, edge, layout_.fill_value);
  } else if (layout_.add_self_loops) {
    edges = with_one_loop_each(edges);
  }

  AttentionOptions options{.edge = std::move(edge), .dropout = is_training() ? layout_.dropout : 0};
  if (call.weights != nullptr) {
    call.weights->graph = edges;
    options.weights = &call.weights->values;
  }
  if (!layout_.concat && layout_.heads > 1) {
    return merge_heads(edges, op(edges, std::move(options)), std::move(call.epilogue));
  }
  options.epilogue = std::move(call.epilogue);
  if (Tensor& addend = options.epilogue.addend; addend.defined()) {
    require_spec(layout_.name, "addend", addend,
                 {{graph.num_dst(), result_channels()}, addend.dtype()});
    addend = split_heads(addend);
  }
  return op(edges, std::move(options)).view({graph.num_dst(), result_channels()});
}

Tensor AttentionConv::merge_heads(const Graph& graph, const Tensor& x, Epilogue epilogue) const {
  const std::int64_t rows = x.rows() * layout_.heads;
  const Graph& heads_of_nodes = graph.structure().memo().get("head_groups", layout_.heads, [&] {
    std::vector<std::int64_t> offsets(x.rows() + 1);
    for (std::int64_t node = 0; node <= x.rows(); ++node) offsets[node] = node * layout_.heads;
    return groups_by_offsets(Tensor::of(offsets).to(graph.device()), rows);
  });
  return apply_epilogue(
      reduce_groups(heads_of_nodes, x.view({rows, layout_.out_channels}), Reduce::kMean),
      std::move(epilogue));
}

Tensor AttentionConv::split_heads(const Tensor& x) const {
  return x.view({x.rows(), layout_.heads, layout_.out_channels});
}

Tensor AttentionConv::add_attention_vector(std::string name) {
  return add_parameter(std::move(name), glorot({1, layout_.heads, layout_.out_channels}));
}

}  // namespace nearhop
