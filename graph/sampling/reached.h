// Internal: the nodes of one type that a growing subgraph has reached, numbered as they are met.
#pragma once

#include <nearhop/graph/sampling/hop.h>
#include <nearhop/graph/sampling/subgraph.h>

#include <span>
#include <vector>

namespace nearhop {

/// The nodes that the last hop added, which the next one expands.
struct Frontier {
  /// The position of the first.
  std::int64_t first = 0;
  Tensor nodes;  // int32
  /// int32, in a disjoint subgraph: each one's seed.
  Tensor seeds;
};

/// The edges that one relation drew into a frontier.
struct Arrivals {
  Hop* hop;
  const Frontier* rows;
};

class ReachedNodes {
 public:
  ReachedNodes(std::int64_t num_nodes, bool is_disjoint);

  /// `seeds` is int32, and they are the seeds from `first_seed` on.
  void start_from(const Tensor& seeds, std::int64_t first_seed);

  /// Ends a hop: adds the new sources, and replaces every source by its position.
  void add(std::span<const Arrivals> arrivals);

  /// int32.
  const Tensor& nodes() const { return nodes_; }
  Frontier frontier() const;
  Subgraph::Nodes result() const;

 private:
  void add_shared(std::span<const Arrivals> arrivals);
  void add_disjoint(std::span<const Arrivals> arrivals);

  std::int64_t num_nodes_;
  bool is_disjoint_;
  Tensor nodes_;
  Tensor seed_of_;
  std::vector<std::int64_t> counts_{0};
};

}  // namespace nearhop
