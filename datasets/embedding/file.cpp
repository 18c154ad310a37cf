#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>

#include <cmath>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string_view ending;
  void (*read)(const fs::path&, const embedding::Consume&);
  void (*write)(const EmbeddingSource&, const fs::path&);
};

const Format& format_of(const fs::path& path) {
  static constexpr std::array<Format, 4> kFormats{
      {{".npz", embedding::read_npz, embedding::write_npz},
       {".parquet", embedding::read_parquet, embedding::write_parquet},
       {".txt", embedding::read_word2vec, embedding::write_word2vec},
       {".csv", embedding::read_csv, embedding::write_csv}}};
  const std::string ending = path.extension().string();
  const auto* const format = std::ranges::find(kFormats, ending, &Format::ending);
  require<FileError>(format != kFormats.end(), path.string(),
                     "expected a name that ends in .npz, .parquet, .txt or .csv");
  return *format;
}

void require_finite(const IdVectors& part, const fs::path& path) {
  const std::span values(part.vectors.data<float>(), part.vectors.numel());
  const auto broken = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
  if (broken == values.end()) return;
  fail<FileError>(path.string(), "expected finite numbers, found {} in the vector of {}", *broken,
                  excerpt(part.ids[(broken - values.begin()) / part.vectors.cols()]));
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

void read_embedding(const fs::path& path, const std::function<void(IdVectors)>& consume) {
  bool has_rows = false;
  format_of(path).read(path, [&](IdVectors part) {
    check_interrupt();
    require_finite(part, path);
    has_rows = true;
    consume(std::move(part));
  });
  require<FileError>(has_rows, path.string(), "it holds no vectors");
}

IdVectors read_embedding(const fs::path& path) {
  IdVectors whole;
  std::vector<Tensor> parts;
  read_embedding(path, [&](IdVectors part) {
    std::ranges::move(part.ids, std::back_inserter(whole.ids));
    whole.sides.insert(whole.sides.end(), part.sides.begin(), part.sides.end());
    parts.push_back(std::move(part.vectors));
  });
  whole.vectors = Tensor::empty({{std::ssize(whole.ids), parts.front().cols()}});
  std::int64_t row = 0;
  for (const Tensor& part : parts) {
    whole.vectors.narrow(0, row, part.rows()).copy_from(part);
    row += part.rows();
  }
  return whole;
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
