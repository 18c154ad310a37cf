// Samples a subgraph around some seeds, as PyG's loaders do: each node that is reached draws its
// edges once, and every layer then runs on the one subgraph. The graph may have several types of
// node, and several relations between them.
//
// It runs on the CPU. A call's time and memory follow the sample, and not the graph.
#pragma once

#include <nearhop/graph/sampling/neighbors.h>

#include <cstdint>
#include <vector>

namespace nearhop {

struct RelationToSample {
  Graph graph{};
  /// The types of its sources and of its destinations.
  int src_type = 0;
  int dst_type = 0;
  /// From the seeds outward; kAllNeighbors keeps every edge once. Every relation has as many.
  std::vector<int> fanouts{};
  /// Draws are in proportion to the graph's weights, and never take an edge of weight zero.
  bool weighted = false;
};

struct SubgraphOptions {
  /// A node that has any edge gets exactly its fan-out, each drawn from all its edges.
  bool replace = false;
  /// Each seed has a subgraph of its own, which shares no node with the others.
  bool disjoint = false;
  /// Keeps every edge between the nodes that were reached, and not only those that were drawn.
  bool induced = false;
};

struct TypedSeeds {
  int type = 0;
  /// A vector of node numbers. One that is repeated is a node of the subgraph each time.
  Tensor nodes{};
};

/// Its tensors are int64.
struct Subgraph {
  struct Nodes {
    /// Their numbers in the graph: the seeds, and then those that each hop met first.
    Tensor ids;
    /// If it is disjoint: the position of each node's seed among all the seeds.
    Tensor seed;
    /// The number of seeds, and then of each hop's new nodes.
    std::vector<std::int64_t> counts;
  };
  struct Edges {
    /// [2, edges]: sources and destinations, as positions among the nodes of their types.
    /// Destinations ascend.
    Tensor ends;
    /// Their numbers in the graph's edge order.
    Tensor ids;
    /// The number that each hop drew. Empty if it is induced.
    std::vector<std::int64_t> counts;
  };

  std::vector<Nodes> nodes;  // for each type
  std::vector<Edges> edges;  // for each relation
};

/// Immutable, and safe to share between threads.
class SubgraphSampler {
 public:
  /// `num_nodes` has a count for each type.
  SubgraphSampler(std::vector<std::int64_t> num_nodes, std::vector<RelationToSample> relations,
                  const SubgraphOptions& options = {});

  /// `seeds` names each type at most once.
  Subgraph operator()(const std::vector<TypedSeeds>& seeds, std::uint64_t seed = 0) const;

 private:
  std::vector<std::int64_t> num_nodes_;
  std::vector<RelationToSample> relations_;
  SubgraphOptions options_;
};

}  // namespace nearhop
