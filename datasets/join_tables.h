// Internal: the reader behind read_dataset() for files that name their nodes.
#pragma once

#include <nearhop/datasets/feature_stream.h>

namespace nearhop {

/// If it `streams` and their table can be read twice, the features are left out of the data.
StreamedDataset join_tables(const std::filesystem::path& edges, const ReadOptions& options,
                            bool streams);

/// Sparse if most are zeros.
Features as_features(const Tensor& x);

}  // namespace nearhop
