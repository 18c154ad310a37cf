// Internal: the readers and writers of each format of embeddings.
#pragma once

#include <nearhop/datasets/embedding_file.h>

namespace nearhop::embedding {

using Consume = std::function<void(IdVectors part)>;

/// How a reader may spend memory.
struct Room {
  /// Whether all the rows may come as one part.
  bool is_unbounded = false;
  std::filesystem::path scratch{};
};

/// The rows that a reader or writer takes at a time: a megabyte of vectors, or a few of long ids.
inline std::int64_t part_rows(std::int64_t dim) {
  return std::clamp<std::int64_t>((256 << 10) / std::max<std::int64_t>(dim, 1), 16, 1024);
}

void for_each_id(const EmbeddingSource& source, const std::function<void(std::string_view)>& visit);
inline std::string_view side_name(const Ids& ids, std::int64_t node) {
  return kSideNames.at(static_cast<std::size_t>(ids.side(node)));
}
/// Throws FileError, naming `where`, for anything but one of kSideNames.
Side parse_side(std::string_view where, std::string_view name);

/// Appends the ids and sides of `part` to those of `whole`.
void move_names(IdVectors& part, IdVectors& whole);
/// The rows, as one process would have written them.
std::vector<std::int64_t> rows_in_order(const IdVectors& rows, bool is_bipartite);

/// The length of the longest id in characters. Throws if padding all to that would be ruinous.
std::int64_t npz_id_width(const EmbeddingSource& source, const std::filesystem::path& path);
void write_npz(const EmbeddingSource& source, const std::filesystem::path& path);
void read_npz(const std::filesystem::path& path, const Consume& consume, const Room& room);

/// Whether it gets an apostrophe in front.
bool is_escaped_in_csv(std::string_view id);
void write_csv(const EmbeddingSource& source, const std::filesystem::path& path);
void read_csv(const std::filesystem::path& path, const Consume& consume);

void check_word2vec_ids(const EmbeddingSource& source, const std::filesystem::path& path);
void write_word2vec(const EmbeddingSource& source, const std::filesystem::path& path);
void read_word2vec(const std::filesystem::path& path, const Consume& consume);

/// Throws if none has been set.
ParquetWriter parquet_writer(const std::filesystem::path& path);
void write_parquet(const EmbeddingSource& source, const std::filesystem::path& path);
void read_parquet(const std::filesystem::path& path, const Consume& consume, const Room& room);

}  // namespace nearhop::embedding
