// Internal, for .cu files: the two numbers that the backward pass holds for each edge and head.
#pragma once

#include <nearhop/ops/attention/scores_gpu.h>

namespace nearhop::gpu {

/// Rows are in CSR order, and of the accumulator's type. The two halves of one array, so that an
/// edge's numbers share a line.
struct EdgePairs {
  /// After dropout.
  MutableRows weights;
  /// Of what the scale multiplied, or GAT's leaky ReLU took, or else of the scores.
  MutableRows grads;
};

/// Also writes the gradient of GAT's edge scores.
void find_pairs(const Context& context, const AttentionGradArgs& args, const EdgePairs& pairs);

}  // namespace nearhop::gpu
