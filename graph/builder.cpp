#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/sorting/sorting.h>
#include <nearhop/graph/transpose.h>

namespace nearhop {
namespace cpu {
namespace {

// Beyond this, the scattered writes of a counting sort miss the cache.
constexpr std::int64_t kMostCounted = 1 << 18;

// Looks up the reverses of a few edges in a list that is sorted by source and then destination.
bool seems_symmetric(const EdgeList& edges) {
  constexpr std::int64_t kProbes = 4;
  const auto* const src = edges.src.data<NodeId>();
  const auto* const dst = edges.dst.data<NodeId>();
  const std::int64_t count = edges.src.numel();
  for (std::int64_t probe = 0; probe < kProbes; ++probe) {
    const std::int64_t e = count * probe / kProbes;
    const auto [first, last] = std::equal_range(src, src + count, dst[e]);
    if (!std::binary_search(dst + (first - src), dst + (last - src), src[e])) return false;
  }
  return true;
}

SortedEdges sort_edges(const Context& /*context*/, const Tensor& src, const Tensor& dst,
                       NodeCounts counts) {
  if (auto sorted = sort_if_in_range(src, dst, counts)) return *std::move(sorted);
  fail("sort_edges", "an edge names a node that does not exist");
}

}  // namespace

SortedEdges sort_unordered(EdgeList edges, NodeCounts counts, bool src_ascends) {
  const std::int64_t num_edges = edges.src.numel();
  const bool counts_well =
      num_edges <= kMostCounted && (src_ascends || counts.num_src <= 4 * num_edges);
  return counts_well ? sort_by_counting(edges, counts, src_ascends)
                     : sort_in_buckets(std::move(edges), counts);
}

std::optional<SortedEdges> sort_if_in_range(const Tensor& src, const Tensor& dst,
                                            NodeCounts counts) {
  EdgeList edges;
  const EdgeFacts facts = survey_edges(src, dst, counts, edges);
  if (!facts.is_in_range) return std::nullopt;
  const auto rows_of = [&](const Tensor& rows, const Tensor& entries) {
    return std::make_shared<const Structure>(counts.num_src,
                                             offsets_of_sorted(rows, counts.num_dst), entries);
  };
  if (facts.is_by_dst) return SortedEdges{rows_of(edges.dst, edges.src), {}};
  // Such a list is in the CSR order of its transpose, which a symmetric graph is itself.
  if (facts.is_by_src && counts.num_src == counts.num_dst && seems_symmetric(edges)) {
    const auto transpose = rows_of(edges.src, edges.dst);
    if (const auto reverses = find_reverses(*transpose, std::move(edges.src))) {
      declare_symmetric(*transpose, *reverses);
      return SortedEdges{transpose, *reverses};
    }
    edges.src = nearhop::expand_offsets(transpose->offsets());
  }
  return sort_unordered(std::move(edges), counts, facts.src_ascends);
}

}  // namespace cpu

DType index_type_for(std::int64_t count) {
  return count <= std::numeric_limits<std::int32_t>::max() ? DType::kInt32 : DType::kInt64;
}

SortedEdges sort_edges(const Tensor& src, const Tensor& dst, NodeCounts counts) {
  return NEARHOP_RUN(sort_edges, Context::current(src.device()), src, dst, counts);
}

}  // namespace nearhop
