#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/graph/graph.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

enum class Score : std::uint8_t { kDot, kGat, kGatv2 };

struct AttentionSettings {
  Score score;
  std::int64_t heads;
  double scale;
  double negative_slope;
  double dropout;
  bool weights_before_dropout;
};

/// Whatever the score, q is its operand at the destination and k that at the source.
template <class Matrix>
struct AttentionOperands {
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix edge;  // optional
  Matrix att;   // one row, for GATv2; it and its gradient have the accumulator's type
};

struct AttentionInputs {
  DType dtype;  // of v; and of q, k and edge, except that GAT's may each be float32
  const Graph* graph;
  AttentionSettings settings;
  AttentionOperands<Rows> operands;
  const std::int64_t* dropout_key;
};

struct AttentionArgs {
  AttentionInputs in;
  EpilogueArgs epilogue;
  MutableRows out;
  MutableRows weights;  // optional; of the type of `out`
};

struct AttentionGradArgs {
  AttentionInputs in;
  Rows grad;                             // of the type of `out`
  Rows grad_weights;                     // optional
  AttentionOperands<MutableRows> grads;  // each optional, and of its operand's type
};

namespace cpu {
void attention(const Context& context, const AttentionArgs& args);
void attention_grad(const Context& context, const AttentionGradArgs& args);
}  // namespace cpu

namespace gpu {
void attention(const Context& context, const AttentionArgs& args);
void attention_grad(const Context& context, const AttentionGradArgs& args);
}  // namespace gpu

}  // namespace nearhop
