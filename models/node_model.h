// What the trainer needs of a model: one row of output for each node.
#pragma once

#include <nearhop/graph/features.h>
#include <nearhop/models/module.h>

namespace nearhop {

class NodeModel : public Module {
 public:
  virtual Tensor operator()(const Graph& graph, const Features& x) const = 0;
};

}  // namespace nearhop
