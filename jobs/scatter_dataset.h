// Internal: gives each rank its part of a dataset that the first one reads.
#pragma once

#include <nearhop/datasets/feature_stream.h>
#include <nearhop/jobs/data.h>
#include <nearhop/jobs/ranks/ranks.h>

namespace nearhop {

/// read_data(), if that would give one graph.
std::optional<StreamedDataset> stream_data(const std::filesystem::path& path,
                                           const DataOptions& options);

/// Collective. Only the first rank's `whole` counts. If it is_stored, each rank reads its own rows
/// from `store`. `partition` is as for share_partition().
Dataset scatter_dataset(const Ranks& ranks, StreamedDataset whole,
                        const std::filesystem::path& store = {},
                        const std::filesystem::path& partition = {});

/// Collective. The rows of the ascending `own`, where `owner` has each node's rank. Ranks but the
/// first need only the stream's description.
Features scatter_features(const Ranks& ranks, const FeatureStream& stream, const Tensor& owner,
                          const Tensor& own);

}  // namespace nearhop
