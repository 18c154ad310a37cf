// Synthetic graphs that are hard in the ways that real ones are: power-law degrees, communities,
// and node numbers that say nothing about either.
//
// This is a degree-corrected stochastic block model. A node's class is its community, and its
// features are that class's centre under enough noise that a model needs the edges to do well.
#pragma once

#include <nearhop/datasets/dataset.h>

namespace nearhop {

struct GeneratorOptions {
  std::int64_t num_nodes = 20'000;
  /// Stored edges: both directions of each pair. An odd number is rounded down. At most half of
  /// all pairs can be joined.
  std::int64_t num_edges = 200'000;
  /// 0 leaves the features out.
  std::int64_t num_features = 64;
  std::int64_t num_classes = 10;
  /// The share of edges inside a community, or as many as fill half of its pairs.
  double homophily = 0.75;
  std::uint64_t seed = 0;
};

/// An undirected graph without loops or duplicates, with a random_split(). The result depends on
/// the options alone.
Dataset generate_dataset(const GeneratorOptions& options = {});

}  // namespace nearhop
