#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/rows/kernels.h>
#include <nearhop/ops/sddmm/sddmm.h>

namespace nearhop {

struct SddmmArgs {
  DType dtype;  // of x_src and x_dst
  const Graph* graph;
  EdgeOp op;
  Rows x_src;
  Rows x_dst;
  MutableRows out;  // in the graph's edge order, without gaps; for a dot product, a column per head
};

constexpr Combine combine_for(EdgeOp op) {
  switch (op) {
    case EdgeOp::kAdd:
      return Combine::kAdd;
    case EdgeOp::kSub:
      return Combine::kSub;
    case EdgeOp::kMul:
      return Combine::kMul;
    case EdgeOp::kDiv:
      return Combine::kDiv;
    default:
      return Combine::kCopy;
  }
}

namespace cpu {
void sddmm(const Context& context, const SddmmArgs& args);
/// Its path for dot products of one head, which writes `out` in CSR order and in the accumulator's
/// type.
void dot_in_csr_order(const Context& context, const SddmmArgs& args);
}  // namespace cpu

namespace gpu {
void sddmm(const Context& context, const SddmmArgs& args);
}  // namespace gpu

}  // namespace nearhop
