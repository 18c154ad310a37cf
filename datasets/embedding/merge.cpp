// Each shard is in the order of its own ids. These put the rows of all of them in that order.
#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/datasets/id_list.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>

#include <numeric>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

// A row's side, and its id without the side that word2vec's format puts in front.
std::pair<Side, std::string_view> name_of(const IdVectors& rows, bool is_bipartite,
                                          std::int64_t row) {
  const std::string_view id = rows.ids[row];
  if (!rows.sides.empty()) return {rows.sides[row], id};
  if (!is_bipartite) return {Side::kSource, id};
  return {id.starts_with(kSideNames[0]) ? Side::kSource : Side::kTarget,
          id.substr(id.find(':') + 1)};
}

}  // namespace

std::vector<std::int64_t> embedding::rows_in_order(const IdVectors& rows, bool is_bipartite) {
  std::vector<std::int64_t> order(rows.ids.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
    const auto [side_a, id_a] = name_of(rows, is_bipartite, a);
    const auto [side_b, id_b] = name_of(rows, is_bipartite, b);
    return side_a != side_b ? side_a < side_b : id_precedes(id_a, id_b);
  });
  return order;
}

MergedShards merge_shards(const fs::path& path, const fs::path& output, const fs::path& scratch) {
  const std::optional<EmbeddingShards> shards = find_shards(path);
  if (!shards) fail<FileError>(path.string(), "expected an embedding in shards");
  require_embedding_path(output);
  const File spilled = File::scratch(scratch);
  IdVectors names;
  std::int64_t dim = 0;
  read_embedding(path, [&](IdVectors part) {
    dim = part.vectors.cols();
    spilled.write(4 * dim * std::ssize(names.ids), part.vectors.data<float>(),
                  4 * part.vectors.numel());
    embedding::move_names(part, names);
  });

  const std::vector<std::int64_t> order = embedding::rows_in_order(names, shards->bipartite);
  IdList list;
  for (const std::int64_t row : order) {
    const auto [side, id] = name_of(names, shards->bipartite, row);
    list.add(id, side);
  }
  names = {};
  const Ids ids = std::move(list).finish(shards->bipartite);
  const auto gather = [&](std::int64_t begin, std::int64_t end) {
    Tensor block = Tensor::empty({{end - begin, dim}});
    auto* const values = block.mutable_data<float>();
    for (std::int64_t row = begin; row < end; ++row) {
      spilled.read(4 * dim * order[row], values + (row - begin) * dim, 4 * dim);
    }
    return block;
  };
  const EmbeddingSource source{
      ids.size(), dim, ids.is_bipartite(),
      [&](std::int64_t begin, std::int64_t end) { return ids.slice(begin, end); }, gather};
  MergedShards merged{ids.size(), dim, check_embedding_ids(source, output)};
  write_embedding(source, output);
  return merged;
}

}  // namespace nearhop
