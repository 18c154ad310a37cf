// Random walks along a graph's edges: uniform, weighted, or biased as in node2vec.
#pragma once

#include <nearhop/graph/graph.h>

#include <cstdint>

namespace nearhop {

inline constexpr std::int64_t kMaxWalkLength = 1'000'000;

struct WalkOptions {
  /// Takes edges in proportion to the graph's weights. An edge of weight 0 is never taken.
  bool weighted = false;
  /// After a step from t, an edge back to t counts 1 / p times, one to a node to which t has an
  /// edge counts once, and any other 1 / q times (Grover and Leskovec). Each is from 1e-9 to 1e9.
  double p = 1;
  double q = 1;
};

/// int32 [starts, length + 1]: each start, and the nodes that `length` steps from src to dst reach.
/// A dead end ends a walk, and the rest of its row is -1.
///
/// The n-th walk from a node depends on the seed, and not on what else is in `starts`. The graph
/// must be square and on the CPU. It remembers its transpose, and 12 bytes for each weighted edge.
Tensor random_walks(const Graph& graph, const Tensor& starts, std::int64_t length,
                    std::uint64_t seed = 0, const WalkOptions& options = {});

}  // namespace nearhop
