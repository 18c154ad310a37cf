// Internal: the methods that are written over a Workspace, and the steps that they share.
#pragma once

#include <nearhop/jobs/embed/method.h>
#include <nearhop/jobs/embed/workspace.h>

namespace nearhop {

EmbedMethod prone_method();
EmbedMethod fastrp_method();
EmbedMethod cleora_method();

/// The squared length of each row, as [rows, 1].
Tensor row_squares(const Tensor& x);

/// Each row scaled to length 1. A row of zeros stays as it is.
Tensor unit_rows(Tensor x);

/// Uniform in (-1, 1), from the seed and each node's id alone. Each row is then times its entry of
/// `scales`, if that is given.
TallMatrix random_matrix(Workspace& work, std::uint64_t seed, const Tensor& scales = {});

/// The mean weight of an edge, or 1 if that is 0. As the weight of an added loop, it makes the
/// unit of the weights irrelevant.
double mean_weight(const Workspace& work);

/// Each row's weights scaled to sum to 1, after a loop is added if its weight is given.
SparseMatrix transition_matrix(const Workspace& work, std::optional<double> loop_weight = {});

}  // namespace nearhop
