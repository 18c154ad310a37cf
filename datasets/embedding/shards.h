// An embedding that several ranks wrote: a file from each, and a manifest that lists them.
//
// A path here names the job's output or its manifest. A file at the output's own name is the
// embedding, whatever a manifest beside it says.
#pragma once

#include <nearhop/datasets/embedding_file.h>
#include <nearhop/datasets/input.h>

namespace nearhop {

struct EmbeddingShards {
  /// With paths that can be opened from here.
  std::vector<InputFile> files;
  std::int64_t rows = 0;
  bool bipartite = false;
};

/// The path less any ".manifest.json".
std::filesystem::path embedding_name(const std::filesystem::path& path);

/// None unless the embedding is in shards. Throws FileError for a damaged manifest.
std::optional<EmbeddingShards> find_shards(const std::filesystem::path& path);

/// Its name, its manifest's, and its shards'.
InputPaths embedding_files(const std::filesystem::path& path);

/// Shards count as one file, with all their bytes and a hash of their hashes.
InputFile describe_shards(const std::filesystem::path& name, const std::vector<InputFile>& shards);
InputFile describe_embedding(const std::filesystem::path& path);

struct MergedShards {
  std::int64_t rows = 0;
  std::int64_t dim = 0;
  /// From check_embedding_ids().
  std::vector<std::string> warnings{};
};

/// Writes the shards as the one file that a single process would have written. Only the ids are
/// held in memory; the vectors pass through a nameless file in `scratch`.
MergedShards merge_shards(const std::filesystem::path& path, const std::filesystem::path& output,
                          const std::filesystem::path& scratch);

}  // namespace nearhop
