#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/datasets/finite.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string_view ending;
  void (*read)(const fs::path&, const embedding::Consume&, const embedding::Room&);
  void (*write)(const EmbeddingSource&, const fs::path&);
};

template <auto kRead>
void in_one_pass(const fs::path& path, const embedding::Consume& consume,
                 const embedding::Room& /*room*/) {
  kRead(path, consume);
}

const Format& format_of(const fs::path& path) {
  static constexpr std::array<Format, 4> kFormats{
      {{".npz", embedding::read_npz, embedding::write_npz},
       {".parquet", embedding::read_parquet, embedding::write_parquet},
       {".txt", in_one_pass<embedding::read_word2vec>, embedding::write_word2vec},
       {".csv", in_one_pass<embedding::read_csv>, embedding::write_csv}}};
  const std::string ending = path.extension().string();
  const auto* const format = std::ranges::find(kFormats, ending, &Format::ending);
  require<FileError>(format != kFormats.end(), path.string(),
                     "expected a name that ends in .npz, .parquet, .txt or .csv");
  return *format;
}

void require_finite(const IdVectors& part, const fs::path& path) {
  const std::optional<std::int64_t> broken = find_not_finite(part.vectors);
  if (!broken) return;
  fail<FileError>(path.string(), "expected finite numbers, found {} in the vector of {}",
                  part.vectors.data<float>()[*broken],
                  excerpt(part.ids[*broken / part.vectors.cols()]));
}

void read_file(const fs::path& path, const embedding::Consume& consume,
               const embedding::Room& room) {
  bool has_rows = false;
  const auto check = [&](IdVectors part) {
    check_interrupt();
    require_finite(part, path);
    has_rows = true;
    consume(std::move(part));
  };
  format_of(path).read(path, check, room);
  require<FileError>(has_rows, path.string(), "it holds no vectors");
}

Tensor stacked(const std::vector<Tensor>& parts, std::int64_t rows) {
  if (parts.size() == 1) return parts.front();
  Tensor all = Tensor::empty({{rows, parts.front().cols()}});
  auto* next = all.mutable_data<float>();
  for (const Tensor& part : parts) next = std::copy_n(part.data<float>(), part.numel(), next);
  return all;
}

IdVectors in_order(IdVectors found, bool is_bipartite) {
  const std::int64_t dim = found.vectors.cols();
  IdVectors whole{.vectors = Tensor::empty(found.vectors.spec())};
  auto* next = whole.vectors.mutable_data<float>();
  for (const std::int64_t row : embedding::rows_in_order(found, is_bipartite)) {
    whole.ids.push_back(std::move(found.ids[row]));
    if (!found.sides.empty()) whole.sides.push_back(found.sides[row]);
    next = std::copy_n(found.vectors.data<float>() + row * dim, dim, next);
  }
  return whole;
}

}  // namespace

void embedding::for_each_id(const EmbeddingSource& source,
                            const std::function<void(std::string_view)>& visit) {
  const std::int64_t step = part_rows(1);
  for (std::int64_t begin = 0; begin < source.rows; begin += step) {
    check_interrupt();
    const Ids ids = source.ids(begin, std::min(source.rows, begin + step));
    for (std::int64_t i = 0; i < ids.size(); ++i) visit(ids[i]);
  }
}

Side embedding::parse_side(std::string_view where, std::string_view name) {
  if (name != kSideNames[0] && name != kSideNames[1]) {
    fail<FileError>(where, "expected the side source or target, found {}", excerpt(name));
  }
  return name == kSideNames[0] ? Side::kSource : Side::kTarget;
}

void embedding::move_names(IdVectors& part, IdVectors& whole) {
  if (whole.ids.empty()) whole.ids.swap(part.ids);
  std::ranges::move(part.ids, std::back_inserter(whole.ids));
  whole.sides.insert(whole.sides.end(), part.sides.begin(), part.sides.end());
}

void read_embedding(const fs::path& path, const std::function<void(IdVectors)>& consume,
                    const fs::path& scratch) {
  const std::optional<EmbeddingShards> shards = find_shards(path);
  if (!shards) return read_file(embedding_name(path), consume, {false, scratch});
  const std::string manifest = manifest_path(embedding_name(path)).string();
  std::int64_t rows = 0;
  std::optional<std::pair<std::int64_t, bool>> width_and_sides;
  const auto check = [&](IdVectors part) {
    const std::pair found(part.vectors.cols(), part.sides.empty());
    require<FileError>(width_and_sides.value_or(found) == found, manifest,
                       "its shards differ in their width, or in having sides");
    width_and_sides = found;
    rows += part.vectors.rows();
    consume(std::move(part));
  };
  for (const InputFile& shard : shards->files) {
    require<FileError>(describe_file(shard.path).hash == shard.hash, shard.path,
                       "it is damaged, or is not the shard that {} lists", manifest);
    read_file(shard.path, check, {false, scratch});
  }
  require<FileError>(rows > 0, manifest, "it lists no shards");
  require<FileError>(rows == shards->rows, manifest, "it lists {} rows, and its shards have {}",
                     shards->rows, rows);
}

IdVectors read_embedding(const fs::path& path) {
  IdVectors found;
  std::vector<Tensor> parts;
  const auto keep = [&](IdVectors part) {
    embedding::move_names(part, found);
    parts.push_back(std::move(part.vectors));
  };
  const std::optional<EmbeddingShards> shards = find_shards(path);
  if (shards) {
    read_embedding(path, keep);
  } else {
    read_file(embedding_name(path), keep, {.is_unbounded = true});
  }
  found.vectors = stacked(std::exchange(parts, {}), std::ssize(found.ids));
  return shards ? in_order(std::move(found), shards->bipartite) : std::move(found);
}

void require_embedding_path(const fs::path& path) {
  if (format_of(path).ending == ".parquet") embedding::parquet_writer(path);
  require_writable(path);
}

std::vector<std::string> check_embedding_ids(const EmbeddingSource& source, const fs::path& path) {
  const std::string_view ending = format_of(path).ending;
  if (ending == ".npz") embedding::npz_id_width(source, path);
  if (ending == ".txt") embedding::check_word2vec_ids(source, path);
  if (ending != ".csv") return {};
  std::int64_t count = 0;
  std::string example;
  embedding::for_each_id(source, [&](std::string_view id) {
    if (embedding::is_escaped_in_csv(id) && count++ == 0) example = excerpt(id);
  });
  if (count == 0) return {};
  return {fmt::format(
      "{}: an apostrophe goes before each id that a spreadsheet would run as a formula: {} in all, "
      "such as {}. The formats .npz and .parquet keep every id exactly",
      path.string(), count, example)};
}

void write_embedding(const EmbeddingSource& source, const fs::path& path) {
  require_embedding_path(path);
  format_of(path).write(source, path);
}

}  // namespace nearhop
