#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/kept_edges.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/row_filter.h>
#include <nearhop/graph/sorting/scatter.h>

#include <numeric>

namespace nearhop::cpu {
namespace {

// The old positions of the edges among `nodes`. Writes where each new row ends among them.
template <class EdgeId>
Tensor positions_among(const CsrView& csr, std::span<const NodeId> nodes, const NodeId* new_id,
                       std::int64_t* ends) {
  const std::int64_t num_nodes = std::ssize(nodes);
  const std::int64_t grain = grain_for(8 + 2 * csr.typical_degree());
  // A task packs its finds from the old position of its first row on, where no other reaches.
  Buffer<EdgeId> finds(csr.num_edges);
  std::vector<std::int64_t> places(ceil_div(num_nodes, grain) + 1);
  parallel_for(num_nodes, grain, [&](std::int64_t first, std::int64_t last) {
    EdgeId* const found = finds.data() + csr.offsets[nodes[first]];
    std::int64_t count = 0;
    const auto keep = [&count, found, new_id, src = csr.src]<int kSize>(std::int64_t e) {
      std::array<std::int64_t, kSize> is_kept{};
      for (int i = 0; i < kSize; ++i) is_kept[i] = new_id[src[e + i]] >= 0 ? 1 : 0;
      for (int i = 0; i < kSize; ++i) {
        found[count] = static_cast<EdgeId>(e + i);
        count += is_kept[i];
      }
    };
    for (std::int64_t row = first; row < last; ++row) {
      for_each_batch(csr.offsets[nodes[row]], csr.offsets[nodes[row] + 1], keep);
      ends[row] = count;
    }
    places[first / grain + 1] = count;
  });
  std::inclusive_scan(places.begin(), places.end(), places.begin());

  Tensor positions = Tensor::empty({{places.back()}, dtype_of<EdgeId>()});
  auto* const position = positions.mutable_data<EdgeId>();
  parallel_for(num_nodes, grain, [&](std::int64_t first, std::int64_t last) {
    const std::int64_t place = places[first / grain];
    std::copy_n(finds.data() + csr.offsets[nodes[first]], ends[last - 1], position + place);
    for (std::int64_t row = first; row < last; ++row) ends[row] += place;
  });
  return positions;
}

Tensor order_among(const Graph& graph, const Tensor& positions) {
  if (!graph.edge_order().defined()) return {};
  Tensor numbers = permute(graph.edge_order(), positions);
  KeptEdges kept(graph.num_edges(), false);
  dispatch_index(numbers.dtype(), [&]<class EdgeId>() {
    const auto* const number = numbers.data<EdgeId>();
    count_keys(0, numbers.numel(), kept.flags(), [=](std::int64_t i) { return number[i]; });
  });
  std::move(kept).renumber(numbers);
  return numbers.to(index_type_for(numbers.numel()));
}

}  // namespace

Graph filter_rows(const Graph& graph, std::span<const NodeId> nodes, const NodeId* new_id) {
  const CsrView csr(graph.structure());
  Tensor offsets = Tensor::empty({{std::ssize(nodes) + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  begin[0] = 0;
  const Tensor positions = dispatch_index(index_type_for(csr.num_edges), [&]<class EdgeId>() {
    return positions_among<EdgeId>(csr, nodes, new_id, begin + 1);
  });
  Tensor src = permute(graph.structure().src(), positions);
  parallel_each(src.numel(), 1, [=, node = src.mutable_data<NodeId>()](std::int64_t e) {
    node[e] = new_id[node[e]];
  });
  return Graph(std::make_shared<const Structure>(std::ssize(nodes), offsets, src),
               graph.is_weighted() ? permute(graph.csr_weight(), positions) : Tensor(),
               order_among(graph, positions));
}

}  // namespace nearhop::cpu
