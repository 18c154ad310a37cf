// Internal: how replace_self_loops() numbers the edges.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

struct LoopNumbers {
  Tensor order;    // the new number of the edge at each position
  Tensor origins;  // int64, by new number: the old one, or for a new loop the old number of edges
};

}  // namespace nearhop
