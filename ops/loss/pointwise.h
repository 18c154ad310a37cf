// Losses that compare each prediction with a target of its own. Each is a scalar, and is
// differentiable in the predictions.
//
// Predictions are [rows] or [rows, columns]. `targets` are constants of any type, with as many rows
// and columns; NaN means no label. `mask` is an optional bool for each row. The mean is over the
// labelled entries of the rows in the mask. If there is none, the loss and its gradient are 0, so a
// mini-batch without labels does no harm. The loss of 16-bit predictions is float32.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// Targets are probabilities, usually 0 or 1.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const Tensor& mask = {});

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, const Tensor& mask = {});

/// Bayesian personalised ranking, as PyG's BPRLoss: the mean of -log sigmoid(positive - negative),
/// plus `lambda_reg` times the sum of the squares of `parameters`, divided by the number of rows.
Tensor bpr_loss(const Tensor& positive, const Tensor& negative, const Tensor& parameters = {},
                double lambda_reg = 0);

}  // namespace nearhop
