#include <nearhop/engine/check.h>
#include <nearhop/models/hops.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>

#include <bit>

namespace nearhop {
namespace {

constexpr std::string_view kModel = "model";
constexpr std::string_view kAdvice = "draw them as the model's sampling() says";

}  // namespace

Hops::Hops(const Sample& sample, int count) : sample_(&sample) {
  const std::vector<Graph>& blocks = sample.blocks;
  require(std::ssize(blocks) == count, kModel, "expected {} blocks, one for each hop, found {}",
          count, blocks.size());
  for (int hop = 0; hop < count; ++hop) {
    const Graph& block = blocks[hop];
    require(block.num_dst() <= block.num_src(), kModel,
            "the {} destinations of block {} must be among its sources, found {}", block.num_dst(),
            hop, block.num_src());
    if (hop == 0) continue;
    require(block.num_src() == blocks[hop - 1].num_dst(), kModel,
            "block {} must have the {} destinations of the one before as its sources, found {}",
            hop, blocks[hop - 1].num_dst(), block.num_src());
  }
}

Graph Hops::gcn_graph(int hop, const GcnOptions& options) const {
  if (!is_sampled()) return gcn_normalize(*whole_, options);
  require(
      graph(hop).is_weighted(), kModel,
      "this model scales by the degrees of the whole graph, so its blocks must carry weights; {}",
      kAdvice);
  return graph(hop);
}

Tensor Hops::destinations(int hop, const Tensor& x) const {
  return is_sampled() ? x.narrow(0, 0, graph(hop).num_dst()) : x;
}

Features Hops::destinations(int hop, const Features& x) const {
  if (!is_sampled()) return x;
  if (x.is_quantized()) return Features::from_int8(destinations(hop, x.values()), x.scale());
  if (!x.is_sparse()) return destinations(hop, x.values());
  const Structure& all = x.pattern().structure();
  const std::int64_t rows = graph(hop).num_dst();
  const auto count = static_cast<std::int64_t>(all.offsets().narrow(0, rows, 1).item());
  const Graph pattern(std::make_shared<const Structure>(
      all.num_src(), all.offsets().narrow(0, 0, rows + 1), all.src().narrow(0, 0, count)));
  return Features(pattern).with_values(x.values().narrow(0, 0, count));
}

Tensor Hops::sources(const Tensor& table) const {
  const std::int64_t count = graph(0).num_src();
  if (!is_sampled()) {
    require(count == table.rows(), kModel,
            "the graph must have the {} nodes that have embeddings, found {}", table.rows(), count);
    return table;
  }
  require(sample_->nodes.defined() && sample_->nodes.numel() == count, kModel,
          "the sample's nodes must name the {} sources of its first block", count);
  return gather(table, sample_->nodes);
}

Tensor Hops::edges(int hop, const Tensor& rows) const {
  if (!is_sampled() || !rows.defined()) return rows;
  require(sample_->edge_ids.size() == sample_->blocks.size(), kModel,
          "this model reads values per edge, so its blocks must have edge_ids; {}", kAdvice);
  return gather(rows, sample_->edge_ids[hop]);
}

Relations Hops::edges(int hop, const Relations& relations) const {
  require(relations.defined(), kModel, "this model needs relations: the type of each edge");
  if (is_sampled()) {
    return {graph(hop), edges(hop, relations.edge_type()), relations.num_relations()};
  }
  require(relations.graph().shared_structure() == whole_->shared_structure(), kModel,
          "the relations were made for another graph, or for a copy of it on another device");
  return relations;
}

Graph scaled_graph(const Graph& graph, double factor, DType dtype) {
  const std::string_view name = dtype == DType::kFloat32 ? "scaled_float32" : "scaled_float64";
  return graph.memo().get(name, std::bit_cast<std::int64_t>(factor), [&] {
    return Graph(graph.shared_structure(),
                 graph.is_weighted()
                     ? mul(graph.csr_weight().to(dtype), factor)
                     : Tensor::full({{graph.num_edges()}, dtype}, factor, graph.device()));
  });
}

}  // namespace nearhop
