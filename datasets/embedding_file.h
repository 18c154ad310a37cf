// Files of ids and their vectors: .npz, .parquet, word2vec .txt and .csv, by the name's ending.
// docs/embedding.md describes each.
#pragma once

#include <nearhop/engine/tensor.h>
#include <nearhop/graph/ids.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

struct ArrowArrayStream;

namespace nearhop {

inline constexpr std::array<std::string_view, 2> kSideNames{"source", "target"};

struct IdVectors {
  std::vector<std::string> ids{};
  /// One for each id if the graph was bipartite, and otherwise none.
  std::vector<Side> sides{};
  /// float32, on the CPU, with a row for each id.
  Tensor vectors{};
};

/// The output's name with ".manifest.json" after it.
std::filesystem::path manifest_path(const std::filesystem::path& output);

/// Throws FileError for a file that is damaged, or holds a number that is not finite. The shards
/// that several ranks wrote go by the name of their job's output, or of its manifest, and come in
/// the order in which one process would have written them.
IdVectors read_embedding(const std::filesystem::path& path);

/// The same in bounded memory: hands over parts of a megabyte or two, shard after shard. An array
/// in Fortran order passes through a nameless file in `scratch`, and without that is one part.
void read_embedding(const std::filesystem::path& path,
                    const std::function<void(IdVectors part)>& consume,
                    const std::filesystem::path& scratch = {});

/// An embedding that is handed out in parts, and so need not fit in memory.
struct EmbeddingSource {
  std::int64_t rows = 0;
  std::int64_t dim = 0;
  bool bipartite = false;
  /// Both give the rows from `begin` up to `end`.
  std::function<Ids(std::int64_t begin, std::int64_t end)> ids{};
  std::function<Tensor(std::int64_t begin, std::int64_t end)> vectors{};
};

/// Throws FileError unless this program could write an embedding there.
void require_embedding_path(const std::filesystem::path& path);

/// Throws FileError unless that format can hold these ids. Asks for no vectors, and so lets a job
/// refuse before it does its work. Returns sentences for the user about ids that will be escaped.
std::vector<std::string> check_embedding_ids(const EmbeddingSource& source,
                                             const std::filesystem::path& path);

/// Whole or not at all. The same embedding always gives the same bytes.
void write_embedding(const EmbeddingSource& source, const std::filesystem::path& path);

/// Takes over `stream`, and writes its rows to a Parquet file, or throws. The library has no
/// Parquet code of its own: the Python package sets this, from pyarrow.
using ParquetWriter = std::function<void(ArrowArrayStream* stream, const std::filesystem::path&)>;
void set_parquet_writer(ParquetWriter writer);

}  // namespace nearhop
