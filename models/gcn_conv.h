// The graph convolution of Kipf and Welling: D^-1/2 (A + I) D^-1/2 x W^T + b.
#pragma once

#include <nearhop/models/linear.h>

namespace nearhop {

struct GCNConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  /// These two are as in GcnOptions, and apply only when normalising.
  bool improved = false;
  bool add_self_loops = true;
  /// Without it, the graph's weights are used as they are.
  bool normalize = true;
  bool bias = true;
};

/// Parameters: "bias" and "lin.weight".
class GCNConv : public Module {
 public:
  using Options = GCNConvOptions;

  explicit GCNConv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  Tensor operator()(const Graph& graph, const Features& x, Epilogue epilogue = {}) const {
    return weighted(graph, x, {}, std::move(epilogue));
  }
  /// With a weight for each edge, which may need a gradient, in place of the graph's own.
  Tensor weighted(const Graph& graph, const Features& x, const Tensor& edge_weight,
                  Epilogue epilogue = {}) const;

 private:
  Options options_;
  const Linear& lin_;
  Tensor bias_;
};

}  // namespace nearhop
