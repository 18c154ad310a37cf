// Normalisation of a matrix: epilogue((x - mean) / sqrt(variance + eps) * weight + bias), with
// PyTorch's formulas. Differentiable in x, the weight, the bias and the epilogue's tensors. A mean
// that is far larger than the deviation costs no accuracy.
#pragma once

#include <nearhop/ops/epilogue/epilogue.h>

namespace nearhop {

struct NormOptions {
  /// Optional vectors with a value for each column. Beside a 16-bit x they may be float32.
  Tensor weight{};
  Tensor bias{};
  double eps = 1e-5;
  Epilogue epilogue{};
};

/// What batch_norm() learns in training, for use in evaluation. These are handles to tensors on the
/// device of x, which are updated in place.
struct RunningStatistics {
  /// Vectors of x's type with a value for each column. They start at 0 and at 1. Either of
  /// x and these may be float32 where the other has 16 bits.
  Tensor mean{};
  Tensor variance{};
  /// An optional int64 scalar that counts the updates.
  Tensor num_batches{};
  /// The share of each new batch.
  double momentum = 0.1;
};

/// Training: by the mean and the biased variance of each column of x, which needs at least two
/// rows. `running`, if given, moves towards that mean and the unbiased variance.
Tensor batch_norm(Tensor x, NormOptions options = {}, const RunningStatistics& running = {});

/// Evaluation: by the running statistics, so that each row is treated by itself.
Tensor batch_norm_eval(Tensor x, NormOptions options, const RunningStatistics& running);

/// By the mean and variance of each row, as torch.nn.LayerNorm and PyG's mode "node".
Tensor layer_norm(Tensor x, NormOptions options = {});

/// By the mean and variance of all values of each graph, as PyG's mode "graph". Graph g has the
/// rows from offsets[g] up to offsets[g + 1]. Without offsets all rows are one graph, and as in PyG
/// eps is then added to the deviation instead of the variance.
Tensor graph_layer_norm(const Tensor& x, const Tensor& offsets = {}, NormOptions options = {});

}  // namespace nearhop
