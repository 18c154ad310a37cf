// What `train` and `predict` share about their files.
#pragma once

#include <filesystem>
#include <vector>

namespace nearhop::cli {

/// Throws if writing `output` would replace one of `others`, or a file in one that is a folder.
/// Empty paths are passed over.
void require_apart(const std::filesystem::path& output,
                   const std::vector<std::filesystem::path>& others);

/// Whether `file` is anywhere under `folder`, once links are followed.
bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace nearhop::cli
