// A partition on disk: our own checksummed file, or another partitioner's list of part numbers.
#pragma once

#include <nearhop/graph/parts/partition.h>

#include <filesystem>

namespace nearhop {

/// Atomically. The layout is in docs/formats.md.
void save_partition(const Partition& partition, const RowBlocks& graph,
                    const std::filesystem::path& path);
/// Reads that, or text with each node's part on a line, as gpmetis writes. Throws FileError if the
/// file is damaged, or was made for another graph or number of parts.
Partition load_partition(const std::filesystem::path& path, const RowBlocks& graph, int num_parts);

}  // namespace nearhop
