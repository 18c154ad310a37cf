// How good an embedding is, and what lies near what. All of these scale vectors to unit length.
#pragma once

#include <nearhop/datasets/embedding_file.h>
#include <nearhop/datasets/node_labels.h>
#include <nearhop/datasets/read_graph.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace nearhop {

struct LabelOptions {
  /// Of the labelled nodes, in each of `splits` random splits. The others are scored.
  double train_share = 0.9;
  int splits = 5;
  std::uint64_t seed = 0;
  /// In a bipartite embedding, the side whose ids the labels name.
  Side side = Side::kSource;
};

struct LabelScores {
  /// Means over the splits.
  double micro_f1 = 0;
  double macro_f1 = 0;
  /// The micro-F1 of always predicting the commonest labels.
  double baseline_micro_f1 = 0;
  /// Labelled nodes that have a vector, and those that have none and so are left out.
  std::int64_t num_nodes = 0;
  std::int64_t num_missing = 0;
  std::int64_t num_classes = 0;
};

/// Fits one-vs-rest logistic regression with C = 10, and predicts for each node as many labels as
/// it has: the protocol of the DeepWalk paper. Split i trains on the first nodes of
/// random_permutation(nodes, RandomKey(seed).fork(i)).
LabelScores score_labels(const IdVectors& embedding, const NodeLabels& labels,
                         const LabelOptions& options = {});

struct LinkScores {
  /// The chance that a held-out link scores above a random pair that is no link: by the cosine of
  /// its ends' vectors, and by the product of their degrees.
  double auc = 0;
  double degree_auc = 0;
  std::int64_t num_links = 0;
  /// Pairs that are left out: those that `seen` has too, and those with an id that it lacks.
  std::int64_t num_seen = 0;
  std::int64_t num_unknown = 0;
};

/// `seen` is the graph that was embedded. Links are unordered pairs of different nodes, each
/// counted once. Throws if a node of `seen` has no vector, or no link is left to score.
LinkScores score_links(const IdVectors& embedding, const NamedGraph& seen,
                       const NamedGraph& held_out, std::uint64_t seed = 0);

struct Neighbor {
  /// In the embedding.
  std::int64_t row = 0;
  double cosine = 0;
};

/// At most `count` other nodes, the nearest first. Throws if there is no such id.
std::vector<Neighbor> nearest_neighbors(const IdVectors& embedding, std::string_view id,
                                        std::int64_t count, Side side = Side::kSource);

}  // namespace nearhop
