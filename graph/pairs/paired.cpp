#include <nearhop/engine/parallel.h>
#include <nearhop/graph/pairs/pair.h>
#include <nearhop/graph/pairs/paired.h>

namespace nearhop {

std::optional<EdgeCounts> counts_if_paired(const Graph& graph, Pairing pairing) {
  const CsrView csr(graph.structure());
  const auto* const weights = graph.csr_weight().data<float>();
  const PairKeys keys(csr.num_dst);
  std::atomic<bool> has_repeats{false};
  const auto tally_rows = [&](std::int64_t begin, std::int64_t end) {
    RowTally tally;
    for (std::int64_t row = begin; row < end && !has_repeats; ++row) {
      const auto sources = csr.row(row);
      if (std::ranges::adjacent_find(sources) != sources.end()) has_repeats = true;
      for (std::int64_t e = csr.offsets[row]; e < csr.offsets[row + 1]; ++e) {
        const WeightedPair pair(keys.key(csr.src[e], row), weights != nullptr ? weights[e] : 1);
        tally = tally + RowTally::of<WeightedPair>({&pair, 1}, keys);
      }
    }
    return tally;
  };
  const RowTally tally =
      parallel_reduce(csr.num_dst, grain_for(csr.typical_degree()), RowTally(), tally_rows);
  if (has_repeats || tally.needs_mirroring(pairing)) return {};
  return tally.counts(pairing, csr.num_edges, tally.loops);
}

}  // namespace nearhop
