#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/merge.h>
#include <nearhop/graph/pairs/sort.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kPairsPerTask = 1 << 15;

template <class Pair>
struct SortedPairs {
  std::span<const Pair> pairs;
  PairKeys keys;
  bool merges;

  bool begins_edge(std::int64_t at) const {
    return !merges || at == 0 || pairs[at].key() != pairs[at - 1].key();
  }
  float weight_from(std::int64_t at) const {
    double total = pairs[at].weight();
    for (++at; at < std::ssize(pairs) && !begins_edge(at); ++at) total += pairs[at].weight();
    return pair_weight(total, pairs[at - 1].key(), keys);
  }
};

// For each task, the number of edges that begin before it; and then the number of all.
template <class Pair>
std::vector<std::int64_t> count_edges(const SortedPairs<Pair>& sorted) {
  std::vector<std::int64_t> first(ceil_div(std::ssize(sorted.pairs), kPairsPerTask) + 1);
  parallel_for(std::ssize(sorted.pairs), kPairsPerTask, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t count = 0;
    for (std::int64_t at = begin; at < end; ++at) count += sorted.begins_edge(at) ? 1 : 0;
    first[begin / kPairsPerTask] = count;
  });
  std::exclusive_scan(first.begin(), first.end(), first.begin(), 0L);
  return first;
}

}  // namespace

template <class Pair>
PairedGraph merge_pairs(PairList<Pair> rows, NodeCounts nodes, Pairing pairing) {
  const PairKeys keys = rows.keys;
  const bool mirrors = rows.tally.needs_mirroring(pairing);
  const Buffer<Pair> memory(rows.tally.rows * (mirrors ? 2 : 1));
  const UnsortedPairs<Pair> unsorted{.pieces = std::move(rows.pieces),
                                     .greatest_key = keys.largest(),
                                     .mirror = mirrors ? std::optional(keys) : std::nullopt};
  const SortedPairs<Pair> sorted{sort_pairs(unsorted, memory.data()), keys,
                                 pairing != Pairing::kAsGiven};
  rows.memory.clear();

  const std::vector<std::int64_t> first_edge = count_edges(sorted);
  const std::int64_t num_edges = first_edge.back();
  Tensor offsets = Tensor::empty({{nodes.num_dst + 1}, DType::kInt64});
  Tensor src = Tensor::empty({{num_edges}, DType::kInt32});
  Tensor weight = Pair::kIsWeighted ? Tensor::empty({{num_edges}}) : Tensor();
  auto* const offset_of = offsets.mutable_data<std::int64_t>();
  auto* const src_of = src.mutable_data<NodeId>();
  auto* const weight_of = weight.mutable_data<float>();
  const auto rows_begun = [=](std::int64_t at) -> std::int64_t {
    return at == 0 ? 0 : keys.dst(sorted.pairs[at - 1].key()) + 1;
  };
  const auto fill = [=](std::int64_t begin, std::int64_t end) {
    const SortedPairs<Pair> local = sorted;
    std::int64_t loops = 0;
    std::int64_t edge = first_edge[begin / kPairsPerTask];
    for (std::int64_t at = begin, row = rows_begun(begin); at < end; ++at) {
      if (!local.begins_edge(at)) continue;
      const std::uint32_t from = local.keys.src(local.pairs[at].key());
      const std::uint32_t to = local.keys.dst(local.pairs[at].key());
      while (row <= to) offset_of[row++] = edge;
      if constexpr (Pair::kIsWeighted) weight_of[edge] = local.weight_from(at);
      src_of[edge++] = static_cast<NodeId>(from);
      loops += from == to ? 1 : 0;
    }
    return loops;
  };
  const std::int64_t loops = parallel_reduce(std::ssize(sorted.pairs), kPairsPerTask, 0L, fill);
  std::fill(offset_of + rows_begun(std::ssize(sorted.pairs)), offset_of + nodes.num_dst + 1,
            num_edges);
  return {Graph(std::make_shared<const Structure>(nodes.num_src, offsets, src), weight),
          rows.tally.counts(pairing, num_edges, loops)};
}

template PairedGraph merge_pairs(PairList<PlainPair>, NodeCounts, Pairing);
template PairedGraph merge_pairs(PairList<WeightedPair>, NodeCounts, Pairing);

}  // namespace nearhop
