// Internal: how the CPU's SpMM will use the caches. No choice here changes a bit of the result.
#pragma once

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/spmm/kernels.h>

namespace nearhop::cpu {

struct SpmmPlan {
  TraversalOptions traversal;
  /// Columns per pass over the graph. A narrower tile keeps more sources in cache.
  std::int64_t tile;
  /// Copy each tile first, so that its rows start on cache lines and lie side by side.
  bool packs;
};

SpmmPlan plan_spmm(const SpmmArgs& args);

}  // namespace nearhop::cpu
