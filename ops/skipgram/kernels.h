// Internal: the two halves of a step of skip-gram with negative sampling, on the CPU.
//
// A node has a vector as a centre and another as a context. Four neighbouring centres of a walk
// share most of their contexts and all of their negatives, so their work is three small dense
// products, where word2vec has a dot product and two updates for each pair.
#pragma once

#include <nearhop/engine/random.h>
#include <nearhop/graph/structure.h>

#include <cstdint>
#include <span>

namespace nearhop::cpu {

/// The centres that are taken together.
inline constexpr std::int64_t kCentres = 4;
/// This many consecutive centres share their negatives.
inline constexpr std::int64_t kStretch = 16;
/// Rows are adjacent, start on cache lines, and have a multiple of this many floats.
inline constexpr std::int64_t kSkipGramWidthStep = 32;
inline constexpr std::int64_t kMaxWindow = 100;
inline constexpr std::int64_t kMaxNegatives = 64;

struct WalkGradientArgs {
  std::int64_t width;
  const float* centres;
  const float* contexts;
  std::span<const NodeId> walk;
  /// As in word2vec, the window reaches from 1 to this many steps each way, at random.
  std::int64_t window;
  RandomKey key;
  /// `num_negatives` for each stretch. Each counts `negative_weight` times for each pair.
  const NodeId* negatives;
  std::int64_t num_negatives;
  float negative_weight;
  /// The gradients of the log-likelihood: a row for each entry of `walk`, and of `negatives`.
  /// `centre_grads` has room for whole groups of centres.
  float* centre_grads;
  float* context_grads;
  float* negative_grads;
};

void walk_gradients(const WalkGradientArgs& args);

/// One of a node's gradients: its row, and the position of another such link, or -1.
struct GradientLink {
  std::int32_t row;
  std::int32_t next;
};

struct LinkedNode {
  NodeId node;
  std::int32_t first_link;
};

struct AscendArgs {
  std::int64_t width;
  float* vectors;
  /// For each node, the sum of the squares of all its gradients so far.
  float* squares;
  std::span<const LinkedNode> nodes;
  const GradientLink* links;
  const float* grads;
  float rate;
  /// The weight of an L2 penalty, for each of a node's gradients.
  float decay;
  /// Room for one row.
  float* scratch;
};

/// Adagrad with one accumulator for each row, on the sum of each node's gradients.
void ascend(const AscendArgs& args);

}  // namespace nearhop::cpu
