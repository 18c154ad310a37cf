#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/merge.h>
#include <nearhop/graph/validation.h>

#include <cmath>
#include <limits>

namespace nearhop {

std::string to_string(Pairing pairing) {
  constexpr std::array kNames{"as given", "directed", "undirected"};
  return kNames.at(static_cast<int>(pairing));
}

float pair_weight(double total, std::uint64_t key, PairKeys keys) {
  require(std::abs(total) <= std::numeric_limits<float>::max(), "weight",
          "expected a finite float32 for the edge from node {} to node {}, found {}", keys.src(key),
          keys.dst(key), total);
  return static_cast<float>(total);
}

template <class Pair>
RowTally copy_pairs(const Graph& graph, std::int64_t first_row, PairKeys keys, Pair* out) {
  const CsrView csr(graph.structure());
  const MatrixRef weights = graph.csr_weight().matrix();
  const bool is_wide = graph.is_weighted() && graph.csr_weight().dtype() == DType::kFloat64;
  const auto copy_rows = [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t e = csr.offsets[row]; e < csr.offsets[row + 1]; ++e) {
        const std::uint64_t key = keys.key(csr.src[e], first_row + row);
        if constexpr (Pair::kIsWeighted) {
          const double weight = is_wide ? weights.row<double>(0)[e] : weights.row<float>(0)[e];
          out[e] = {key, pair_weight(weight, key, keys)};
        } else {
          out[e] = {key, 1};
        }
      }
    }
    return RowTally::of<Pair>({out + csr.offsets[begin], out + csr.offsets[end]}, keys);
  };
  return parallel_reduce(csr.num_dst, grain_for(csr.typical_degree()), RowTally(), copy_rows);
}

template RowTally copy_pairs(const Graph&, std::int64_t, PairKeys, PlainPair*);
template RowTally copy_pairs(const Graph&, std::int64_t, PairKeys, WeightedPair*);

PairedGraph pair_edges(const Graph& graph, Pairing pairing) {
  if (pairing == Pairing::kUndirected) check_square("pair_edges", graph.structure());
  return dispatch_pair(graph.is_weighted(), [&]<class Pair>() {
    PairList<Pair> rows{.keys = PairKeys(std::max(graph.num_src(), graph.num_dst()))};
    const Buffer<Pair>& pairs = rows.memory.emplace_back(graph.num_edges());
    rows.tally = copy_pairs(graph, 0, rows.keys, pairs.data());
    rows.pieces.emplace_back(pairs.begin(), pairs.end());
    return merge_pairs(std::move(rows), {graph.num_src(), graph.num_dst()}, pairing);
  });
}

}  // namespace nearhop
