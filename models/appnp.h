// Predict, then propagate (Gasteiger and others): K steps of h = (1 - alpha) A h + alpha x.
#pragma once

#include <nearhop/models/builtin_model.h>
#include <nearhop/models/mlp.h>

namespace nearhop {

struct APPNPOptions {
  int K = 10;  // NOLINT(*identifier-naming): as in PyTorch Geometric
  double alpha = 0.1;
  /// Of the edges, at each step.
  double dropout = 0;
  bool add_self_loops = true;
  /// Without it, the graph's weights are used as they are.
  bool normalize = true;
  /// In PyTorch Geometric an edge that is dropped stays so for the later steps. In the paper each
  /// step starts from all edges.
  bool cumulative_dropout = true;
};

/// The propagation, which has no parameters.
class APPNP : public Module {
 public:
  using Options = APPNPOptions;

  explicit APPNP(const Options& options);

  /// Takes a Graph too. Each step is one SpMM.
  /// An `edge_weight`, which may need a gradient, takes the place of the graph's own.
  Tensor operator()(const Hops& hops, const Tensor& x, const Tensor& edge_weight = {}) const;

 private:
  Options options_;
};

/// An MLP without norms, "mlp", and then the propagation with the paper's dropout of edges.
class APPNPNet : public BuiltinModel {
 public:
  explicit APPNPNet(const ModelOptions& options);

  std::optional<int> num_hops() const override { return options().K; }
  Sampling sampling(const Graph& graph) const override { return gcn_sampling(graph); }

 private:
  Tensor run(const Hops& hops, const Features& x, const ModelInputs& /*inputs*/) const override {
    return propagation_(hops, mlp_(input(hops, x)));
  }

  const MLP& mlp_;
  const APPNP& propagation_;
};

}  // namespace nearhop
