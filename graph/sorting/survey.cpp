// The one pass over the caller's edges. Its loops only gather sign bits, which a compiler can
// vectorise for any processor.
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/sorting/sorting.h>

namespace nearhop::cpu {
namespace {

// The copies of a block are still in L1 when their order is tested.
constexpr std::int64_t kSurveyBlock = 2048;

template <class Index>
bool copy_in_range(const Index* from, std::int64_t count, std::int64_t limit, NodeId* to) {
  const auto last = static_cast<std::uint32_t>(limit - 1);
  std::uint32_t signs = 0;
  std::uint32_t high = 0;
  for (std::int64_t e = 0; e < count; ++e) {
    const auto node = static_cast<std::uint32_t>(from[e]);
    to[e] = static_cast<NodeId>(node);
    signs |= node | (last - node);
    if constexpr (sizeof(Index) > sizeof(NodeId)) {
      high |= static_cast<std::uint32_t>(static_cast<std::uint64_t>(from[e]) >> 32);
    }
  }
  return (high | signs >> 31) == 0;
}

// A fall in `minor` borrows from the step in `major`, as in a subtraction of two digits.
bool pairs_ascend(const NodeId* major, const NodeId* minor, std::int64_t count) {
  std::int32_t signs = 0;
  for (std::int64_t e = 1; e < count; ++e) {
    signs |= major[e] - major[e - 1] + ((minor[e] - minor[e - 1]) >> 31);
  }
  return signs >= 0;
}

void test_orders(const NodeId* src, const NodeId* dst, std::int64_t count, EdgeFacts& facts) {
  if (!facts.is_in_range) return;
  facts.is_by_dst = facts.is_by_dst && pairs_ascend(dst, src, count);
  facts.is_by_src = facts.is_by_src && pairs_ascend(src, dst, count);
  facts.src_ascends = facts.is_by_src || (facts.src_ascends && pairs_ascend(src, src, count));
}

EdgeFacts true_of_both(EdgeFacts a, EdgeFacts b) {
  return {a.is_in_range && b.is_in_range, a.is_by_dst && b.is_by_dst, a.is_by_src && b.is_by_src,
          a.src_ascends && b.src_ascends};
}

}  // namespace

EdgeFacts survey_edges(const Tensor& src, const Tensor& dst, NodeCounts counts, EdgeList& copy) {
  const std::int64_t num_edges = src.numel();
  const TensorSpec spec{{num_edges}, DType::kInt32};
  copy = {Tensor::empty(spec), Tensor::empty(spec)};
  auto* const s = copy.src.mutable_data<NodeId>();
  auto* const d = copy.dst.mutable_data<NodeId>();
  const std::int64_t grain = kSortingGrain;
  EdgeFacts all = dispatch_index(src.dtype(), [&]<class Index>() {
    const auto survey = [&, from_src = src.data<Index>(), from_dst = dst.data<Index>()](
                            std::int64_t begin, std::int64_t end) {
      EdgeFacts facts;
      for (std::int64_t e = begin; e < end && facts.is_in_range; e += kSurveyBlock) {
        const std::int64_t count = std::min(kSurveyBlock, end - e);
        facts.is_in_range = copy_in_range(from_src + e, count, counts.num_src, s + e) &&
                            copy_in_range(from_dst + e, count, counts.num_dst, d + e);
        const std::int64_t first = std::max(e - 1, begin);
        test_orders(s + first, d + first, e + count - first, facts);
      }
      return facts;
    };
    return parallel_reduce(num_edges, grain, EdgeFacts{}, survey, true_of_both);
  });
  for (std::int64_t e = grain; e < num_edges; e += grain) test_orders(s + e - 1, d + e - 1, 2, all);
  return all;
}

}  // namespace nearhop::cpu
