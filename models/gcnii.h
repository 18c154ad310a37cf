// The deep GCN of Chen and others. A layer is ((1 - alpha) A x + alpha x_0) ((1 - beta) I + beta
// W), which here is one SpMM and one dense product.
#pragma once

#include <nearhop/models/builtin_model.h>
#include <nearhop/models/linear.h>

namespace nearhop {

struct GCN2ConvOptions {
  std::int64_t channels = 0;
  double alpha = 0.1;
  /// Both or neither: beta is log(theta / layer + 1), or else 1. Layers count from 1.
  std::optional<double> theta{};
  std::optional<int> layer{};
  /// Without it, x_0 has a weight of its own.
  bool shared_weights = true;
  bool add_self_loops = true;
  /// Without it, the graph's weights are used as they are.
  bool normalize = true;
};

/// Parameters: "weight1" and, unless shared, "weight2".
class GCN2Conv : public Module {
 public:
  using Options = GCN2ConvOptions;

  explicit GCN2Conv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  /// An `edge_weight`, which may need a gradient, takes the place of the graph's own.
  Tensor operator()(const Graph& graph, const Tensor& x, const Tensor& x_0, Epilogue epilogue = {},
                    const Tensor& edge_weight = {}) const;
  /// With alpha x_0, which a stack of these layers need compute only once.
  Tensor restarting(const Graph& graph, const Tensor& x, const Tensor& restart,
                    Epilogue epilogue = {}, const Tensor& edge_weight = {}) const;

 private:
  Tensor near_identity(const Tensor& weight) const;

  Options options_;
  double beta_ = 1;
  Tensor weight1_;
  Tensor weight2_;
  Tensor identity_;
};

/// "lins.0", num_layers of "convs", and "lins.1". The paper gives the two parameter_groups()
/// different weight decays, and uses its dropout on the input too.
class GCNII : public BuiltinModel {
 public:
  explicit GCNII(const ModelOptions& options);

  Sampling sampling(const Graph& graph) const override { return gcn_sampling(graph); }

 private:
  Tensor run(const Hops& hops, const Features& x, const ModelInputs& inputs) const override;

  const Linear& first_;
  const Linear& last_;
  std::vector<const GCN2Conv*> convs_;
};

}  // namespace nearhop
