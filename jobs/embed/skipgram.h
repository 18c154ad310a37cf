// Internal: skip-gram with negative sampling, in batches of walks.
//
// A batch has two phases, and in neither do two threads write one row. First each walk finds its
// gradients, while the vectors stand still. Then each block of nodes adds up its own gradients, in
// the order of the walks, and moves. So the thread count changes no bit. A hub may fill half of a
// batch, which would make plain SGD diverge; Adagrad bounds its step.
#pragma once

#include <nearhop/engine/random.h>
#include <nearhop/graph/walks/alias.h>
#include <nearhop/jobs/embed/method.h>

#include <span>

namespace nearhop {

struct SkipGramOptions {
  std::int64_t dim = 0;
  /// The nodes of a walk.
  std::int64_t length = 0;
  std::int64_t window = 0;
  std::int64_t negatives = 0;
};

class SkipGram {
 public:
  static MethodNeeds needs(std::int64_t num_nodes, const SkipGramOptions& options);
  /// The most walks that learn() takes. It depends on these sizes alone.
  static std::int64_t batch_size(std::int64_t num_nodes, const SkipGramOptions& options);

  /// Each node has a seed for its first vector, and a weight with which it is drawn as a negative.
  /// It carries on from `saved`, unless that is empty.
  SkipGram(const SkipGramOptions& options, std::span<const std::uint64_t> node_seeds,
           std::vector<double> noise, const MethodState& saved);

  /// A row of `walks` for each seed. `progress` is the share of all walks that came before.
  void learn(std::span<const NodeId> walks, std::span<const std::uint64_t> seeds, double progress);

  MethodState state() const;
  /// [nodes, dim]: the sum of each node's two vectors. Nothing more can be learned afterwards.
  Tensor take_vectors();

 private:
  // The nodes' vectors in one role, and the gradients of a batch.
  struct Table {
    Table(std::int64_t num_nodes, std::int64_t width, std::int64_t num_grads);

    Tensor vectors;
    Tensor squares;
    Buffer<float> grads;
    Buffer<NodeId> nodes;            // of each row of `grads`, or kNoNode
    Buffer<std::int32_t> last_link;  // for each node; -1 between batches
  };

  void find_gradients(std::int64_t index, std::span<const NodeId> walk, RandomKey key);

  SkipGramOptions options_;
  Buffer<AliasSlot> noise_;
  Table centres_;
  Table contexts_;
};

}  // namespace nearhop
