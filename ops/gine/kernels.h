#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/graph/graph.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

struct GineMessages {
  DType dtype;  // of all rows, the results' too
  const Graph* graph;
  Rows x;
  Rows edge;  // in the graph's edge order
};

struct GineArgs {
  GineMessages messages;
  EpilogueArgs epilogue;
  MutableRows out;
};

/// Each edge gets its destination's gradient where its message is positive.
struct GineGradArgs {
  GineMessages messages;
  Rows grad;
  MutableRows grad_edge;
};

namespace cpu {
void gine(const Context& context, const GineArgs& args);
void gine_grad(const Context& context, const GineGradArgs& args);
}  // namespace cpu

namespace gpu {
void gine(const Context& context, const GineArgs& args);
void gine_grad(const Context& context, const GineGradArgs& args);
}  // namespace gpu

}  // namespace nearhop
