// Internal: build_store() in a given amount of working memory, however little.
#pragma once

#include <nearhop/datasets/build_graph.h>

namespace nearhop {

/// These pass over options.memory_limit.
StoreInfo build_store_in(std::int64_t room, EdgeSource& source, const std::filesystem::path& path,
                         const StoreOptions& options);
StoreInfo build_store_in(std::int64_t room, const GraphStore& source,
                         const std::filesystem::path& path, const StoreOptions& options);

}  // namespace nearhop
