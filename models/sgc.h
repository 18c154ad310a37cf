// The simplified graph convolution of Wu and others: a linear layer after K of GCN's aggregations.
#pragma once

#include <nearhop/models/builtin_model.h>
#include <nearhop/models/linear.h>

namespace nearhop {

struct SGConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  int K = 1;  // NOLINT(*identifier-naming): as in PyTorch Geometric
  bool add_self_loops = true;
  bool bias = true;
};

/// Parameters: "lin.weight" and "lin.bias". It caches nothing; a Plan aggregates constant dense
/// features once.
class SGConv : public Module {
 public:
  using Options = SGConvOptions;

  explicit SGConv(const Options& options);

  /// Takes a Graph too. The epilogue is fused into the layer's last kernel.
  /// An `edge_weight`, which may need a gradient, takes the place of the graph's own.
  Tensor operator()(const Hops& hops, const Features& x, Epilogue epilogue = {},
                    const Tensor& edge_weight = {}) const;

 private:
  Options options_;
  const Linear& lin_;
};

/// One such layer, "convs.0", whose K is num_layers.
class SGC : public BuiltinModel {
 public:
  explicit SGC(const ModelOptions& options);

  Sampling sampling(const Graph& graph) const override { return gcn_sampling(graph); }

 private:
  Tensor run(const Hops& hops, const Features& x, const ModelInputs& /*inputs*/) const override {
    return conv_(hops, input(hops, x));
  }

  const SGConv& conv_;
};

}  // namespace nearhop
