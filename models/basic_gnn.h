// A stack of layers of one kind, with an activation and dropout between them.
#pragma once

#include <nearhop/models/gat_conv.h>
#include <nearhop/models/gatv2_conv.h>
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

  // Only for attention layers.
  /// They share hidden_channels equally, and are joined.
  std::int64_t heads = 1;
  /// The last layer's, which are averaged. The default is `heads`, as in PyTorch Geometric.
  std::optional<std::int64_t> output_heads{};
  double attention_dropout = 0;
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
extern template class BasicGNN<GATConv>;
extern template class BasicGNN<GATv2Conv>;

using GCN = BasicGNN<GCNConv>;
using GraphSAGE = BasicGNN<SAGEConv>;
using GAT = BasicGNN<GATConv>;
using GATv2 = BasicGNN<GATv2Conv>;

}  // namespace nearhop
