// The graph isomorphism layer of Xu and others, nn((1 + eps) x_dst + the sum of x_src), and that of
// Hu and others, which sums relu(x_src + edge_attr). The graph's weights play no part.
#pragma once

#include <nearhop/models/mlp.h>

namespace nearhop {

struct GINConvOptions {
  MLPOptions nn{};
  double eps = 0;
  bool train_eps = false;
  /// For GINEConv: the width of edge_attr, which a linear layer then brings to that of x.
  std::optional<std::int64_t> edge_dim{};
};

/// (1 + eps) x_dst, after checking its rows.
Tensor gin_own_term(const Graph& graph, Tensor x_dst, const Tensor& eps, bool trains_eps);

/// State: "eps" and "nn...".
class IsomorphismConv : public Module {
 protected:
  explicit IsomorphismConv(const GINConvOptions& options);

  Tensor own_term(const Graph& graph, Tensor x_dst) const {
    return gin_own_term(graph, std::move(x_dst), eps_, trains_eps_);
  }
  const MLP& nn() const { return nn_; }

 private:
  const MLP& nn_;
  bool trains_eps_;
  Tensor eps_;
};

class GINConv : public IsomorphismConv {
 public:
  using Options = GINConvOptions;

  explicit GINConv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  Tensor operator()(const Graph& graph, const Features& x, Epilogue epilogue = {}) const {
    return bipartite(graph, x, x, std::move(epilogue));
  }
  Tensor bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                   Epilogue epilogue = {}) const;
};

/// With an edge_dim it also has "lin.weight" and "lin.bias".
class GINEConv : public IsomorphismConv {
 public:
  using Options = GINConvOptions;

  explicit GINEConv(const Options& options);

  Tensor operator()(const Graph& graph, const Features& x, const Features& edge_attr,
                    Epilogue epilogue = {}) const {
    return bipartite(graph, x, x, edge_attr, std::move(epilogue));
  }
  Tensor bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                   const Features& edge_attr, Epilogue epilogue = {}) const;

 private:
  const Linear* lin_ = nullptr;
};

}  // namespace nearhop
