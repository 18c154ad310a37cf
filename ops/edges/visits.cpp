#include <nearhop/graph/builder.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/edges/visits.h>

#include <numeric>

namespace nearhop::cpu {
namespace {

// For each visit, the edge's position in CSR order. Undefined if they agree.
Tensor visited_positions(const Traversal& traversal) {
  if (traversal.in_csr_order) return {};
  const std::int64_t count = traversal.src.numel();
  Tensor positions = Tensor::empty({{count}, index_type_for(count)});
  dispatch_index(positions.dtype(), [&]<class Id>() {
    Id* next = positions.mutable_data<Id>();
    for (const Segment& segment : traversal.segments) {
      std::iota(next, next + segment.length, static_cast<Id>(segment.first_edge));
      next += segment.length;
    }
  });
  return positions;
}

// result[i] = outer[inner[i]], where either may be undefined for the identity.
Tensor composed(const Tensor& outer, const Tensor& inner) {
  return outer.defined() ? permute(outer, inner) : inner;
}

}  // namespace

const Tensor& matching_visits(const EdgeWalk& forward, const EdgeWalk& reverse) {
  const int variant =
      int{forward.traversal().in_csr_order} + 2 * int{reverse.traversal().in_csr_order};
  return forward.graph().structure().memo().get("matching_visits", variant, [&] {
    const Tensor positions =
        composed(reverse.graph().edge_order(), visited_positions(reverse.traversal()));
    const Tensor visited = visited_positions(forward.traversal());
    return visited.defined() ? composed(inverse_of(visited), positions) : positions;
  });
}

}  // namespace nearhop::cpu
