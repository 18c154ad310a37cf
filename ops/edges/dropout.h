// Internal: the dropout mask of a batch of edges.
#pragma once

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop::cpu {

/// The segments' part of the mask that dropout gives to [edges, out.cols] values in CSR order.
struct EdgeDropoutArgs {
  DType dtype;
  double probability;
  const std::int64_t* key;
  std::span<const Segment> segments;
  MutableRows out;  // a batch's scratch rows; gets 0 or 1 / (1 - probability)
};

void edge_dropout_mask(const EdgeDropoutArgs& args);

}  // namespace nearhop::cpu
