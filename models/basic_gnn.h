// A stack of layers of one kind, with an activation and dropout between them.
#pragma once

#include <nearhop/models/gcn_conv.h>
#include <nearhop/models/node_model.h>
#include <nearhop/models/sage_conv.h>

#include <vector>

namespace nearhop {

struct BasicGNNOptions {
  std::int64_t in_channels = 0;
  std::int64_t hidden_channels = 0;
  int num_layers = 2;
  std::int64_t out_channels = 0;
  /// After each layer but the last.
  double dropout = 0;
  /// On the input features. Sparse ones stay sparse.
  double input_dropout = 0;
  Activation act = Activation::kRelu;
};

/// Parameters are named "convs.0...", "convs.1..." and so on, as in PyTorch Geometric.
template <class Conv>
class BasicGNN : public NodeModel {
 public:
  explicit BasicGNN(const BasicGNNOptions& options);

  Tensor operator()(const Graph& graph, const Features& x) const override;

 private:
  BasicGNNOptions options_;
  std::vector<const Conv*> convs_;
};

extern template class BasicGNN<GCNConv>;
extern template class BasicGNN<SAGEConv>;

using GCN = BasicGNN<GCNConv>;
using GraphSAGE = BasicGNN<SAGEConv>;

}  // namespace nearhop
