#include <nearhop/graph/sorting/scatter.h>
#include <nearhop/graph/sorting/sorting.h>

#include <numeric>

namespace nearhop::cpu {
namespace {

// Where each key's first item goes.
Buffer<std::int32_t> first_positions(const NodeId* keys, std::int64_t count,
                                     std::int64_t num_keys) {
  Buffer<std::int32_t> cursors(num_keys);
  std::ranges::fill(cursors, 0);
  count_keys(0, count, cursors.data(), [=](std::int64_t e) { return keys[e]; });
  std::exclusive_scan(cursors.begin(), cursors.end(), cursors.begin(), 0);
  return cursors;
}

}  // namespace

SortedEdges sort_by_counting(const EdgeList& edges, NodeCounts counts, bool src_ascends) {
  const std::int64_t num_edges = edges.src.numel();
  Tensor offsets = Tensor::empty({{counts.num_dst + 1}, DType::kInt64});
  Tensor sources = Tensor::empty(edges.src.spec());
  Tensor order = Tensor::empty(edges.src.spec());
  const auto* const src = edges.src.data<NodeId>();
  const auto* const dst = edges.dst.data<NodeId>();
  auto* const out = sources.mutable_data<NodeId>();
  auto* const id = order.mutable_data<std::int32_t>();

  const auto cursors = first_positions(dst, num_edges, counts.num_dst);
  *std::ranges::copy(cursors, offsets.mutable_data<std::int64_t>()).out = num_edges;
  const auto place_by_dst = [&](const auto& edge_at) {
    place_by_key(
        0, num_edges, cursors.data(), [=](std::int64_t i) { return dst[edge_at(i)]; },
        [=](std::int64_t i, std::int32_t position) { id[position] = edge_at(i); });
  };
  if (src_ascends) {
    place_by_dst([](std::int64_t i) { return static_cast<std::int32_t>(i); });
  } else {
    // `out` holds the edges' numbers in order of source, until the sources take their place.
    place_by_key(
        0, num_edges, first_positions(src, num_edges, counts.num_src).data(),
        [=](std::int64_t e) { return src[e]; },
        [=](std::int64_t e, std::int32_t position) { out[position] = static_cast<NodeId>(e); });
    place_by_dst([=](std::int64_t i) { return out[i]; });
  }
  for (std::int64_t position = 0; position < num_edges; ++position) {
    out[position] = src[id[position]];
  }
  return {std::make_shared<const Structure>(counts.num_src, offsets, sources), order};
}

}  // namespace nearhop::cpu
