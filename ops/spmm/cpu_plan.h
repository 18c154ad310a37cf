// Internal: how the CPU's SpMM will use the caches. No choice here changes a bit of the result.
#pragma once

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/spmm/kernels.h>

#include <limits>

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

/// A kernel that reads a row of x for each edge.
struct Gathering {
  const Structure* structure;
  Rows x;
  SpmmTuning tuning;
  /// Whether its rows can be interrupted by source blocks.
  bool can_block = true;
  /// The most columns that it holds in registers. A wider tile takes several passes.
  std::int64_t strip_cols = std::numeric_limits<std::int32_t>::max();
};

SpmmPlan plan_spmm(const Gathering& args);

}  // namespace nearhop::cpu
