// Internal: how the CPU's SpMM will use the caches. No choice here changes a bit of the result.
#pragma once

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/spmm/kernels.h>

namespace nearhop::cpu {

/// Whether a tile is first copied, so that its rows start on cache lines and lie side by side. A
/// copy for each thread is more work, but none of it has to travel between cores.
enum class Packing : std::uint8_t { kNone, kShared, kPerThread };

struct SpmmPlan {
  TraversalOptions traversal;
  /// Columns per pass over the graph. A narrower tile keeps more sources in cache.
  std::int64_t tile;
  Packing packing;
  int threads;
};

SpmmPlan plan_spmm(const SpmmArgs& args);

}  // namespace nearhop::cpu
