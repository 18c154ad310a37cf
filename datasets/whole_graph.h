// Internal: the formats that hold a whole graph, and not rows of ids.
#pragma once

#include <nearhop/datasets/read_graph.h>

namespace nearhop {

/// The edges as they are stored. An option that only a table could use is an error.
NamedGraph read_whole(const std::filesystem::path& path, InputFormat format,
                      const InputOptions& options);

/// Whether they name columns, a header, a delimiter or comments.
bool has_table_options(const InputOptions& options);
/// Throws FileError if they do.
void require_no_table_options(const std::filesystem::path& path, const InputOptions& options);

}  // namespace nearhop
