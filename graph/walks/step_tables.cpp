#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/walks/step_tables.h>

#include <cmath>
#include <vector>

namespace nearhop {

const StepTables& StepTables::of(std::string_view where, const Graph& ways) {
  return ways.memo().get("alias tables", [&] {
    const CsrView csr(ways.structure());
    const WeightReader weight(ways);
    const auto is_bad = [weight](std::int64_t e) {
      return weight[e] < 0 || !std::isfinite(weight[e]);
    };
    if (const auto e = find_first(csr.num_edges, is_bad)) {
      const auto node =
          std::upper_bound(csr.offsets, csr.offsets + csr.num_dst, *e) - csr.offsets - 1;
      fail(where,
           "weights to walk by must be finite and not negative, found {} on the edge {} -> {}",
           weight[*e], node, csr.src[*e]);
    }
    return StepTables(ways);
  });
}

StepTables::StepTables(const Graph& ways)
    : csr_(ways.structure()), weight_(ways), slots_(csr_.num_edges), states_(csr_.num_dst) {
  std::ranges::fill(states_, kEmpty);
}

// A thread that finds the row claimed fills a table of its own. To wait would be for ever if the
// process was forked meanwhile.
AliasSlot StepTables::fill(NodeId node, std::int64_t edge) const {
  const std::int64_t begin = csr_.offsets[node];
  const std::int64_t degree = csr_.degree(node);
  const std::atomic_ref state(states_[node]);
  State expected = kEmpty;
  const bool is_first = state.compare_exchange_strong(expected, kClaimed);
  std::vector<AliasSlot> own(is_first ? 0 : degree);
  AliasSlot* const table = is_first ? &slots_[begin] : own.data();
  std::vector<double> weights(degree);
  for (std::int64_t i = 0; i < degree; ++i) {
    table[i].own = csr_.src[begin + i];
    weights[i] = weight_[begin + i];
  }
  fill_alias_table({table, weights.size()}, weights);
  if (is_first) state.store(kFilled, std::memory_order_release);
  return table[edge - begin];
}

}  // namespace nearhop
