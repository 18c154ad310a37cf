// Internal: the reader behind read_dataset() for files that name their nodes.
#pragma once

#include <nearhop/datasets/dataset.h>

namespace nearhop {

Dataset join_tables(const std::filesystem::path& edges, const ReadOptions& options);

/// Sparse if most are zeros.
Features as_features(const Tensor& x);

}  // namespace nearhop
