// The recommender of He and others: embeddings, averaged over 0 to num_layers aggregations.
#pragma once

#include <nearhop/models/builtin_model.h>
#include <nearhop/models/embedding.h>

namespace nearhop {

struct LGConvOptions {
  /// Without it, the graph's weights are used as they are.
  bool normalize = true;
};

/// GCN's aggregation without added loops. It has no parameters.
class LGConv : public Module {
 public:
  using Options = LGConvOptions;

  explicit LGConv(const Options& options = {}) : normalize_(options.normalize) {}

  /// An `edge_weight`, which may need a gradient, takes the place of the graph's own.
  Tensor operator()(const Graph& graph, const Tensor& x, Epilogue epilogue = {},
                    const Tensor& edge_weight = {}) const;

 private:
  bool normalize_;
};

/// State: "alpha", the share of each layer, and "embedding.weight". Its output is PyTorch
/// Geometric's get_embedding().
class LightGCN : public BuiltinModel {
 public:
  explicit LightGCN(const ModelOptions& options);

  /// Before any aggregation: what BPR's penalty applies to.
  const Embedding& embedding() const { return embedding_; }

  std::int64_t out_channels() const override { return options().hidden_channels; }
  Sampling sampling(const Graph& graph) const override { return gcn_sampling(graph, false); }

 private:
  Tensor run(const Hops& hops, const Features& x, const ModelInputs& inputs) const override;

  const Embedding& embedding_;
  const LGConv& conv_;
  Tensor alpha_;
};

}  // namespace nearhop
