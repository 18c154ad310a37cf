#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/graph/graph.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

/// All rows are in the graph's edge order, and of type `dtype`.
struct EdgeSoftmaxArgs {
  DType dtype;
  const Graph* graph;
  Rows scores;
  MutableRows out;
};

struct EdgeSoftmaxGradArgs {
  DType dtype;
  const Graph* graph;
  Rows weights;  // what the forward pass gave
  Rows grad;
  MutableRows grad_scores;
};

namespace cpu {
void edge_softmax(const Context& context, const EdgeSoftmaxArgs& args);
void edge_softmax_grad(const Context& context, const EdgeSoftmaxGradArgs& args);
}  // namespace cpu

namespace gpu {
void edge_softmax(const Context& context, const EdgeSoftmaxArgs& args);
void edge_softmax_grad(const Context& context, const EdgeSoftmaxGradArgs& args);
}  // namespace gpu

}  // namespace nearhop
