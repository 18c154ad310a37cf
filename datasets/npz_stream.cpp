// The features of an .npz file, a block of rows at a time. An array of any form but the usual ones
// is left to the reader of whole arrays, which either reads it or says what is wrong with it.
#include <nearhop/datasets/feature_stream.h>
#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/permutation.h>

namespace nearhop {
namespace {

constexpr std::int64_t kValuesPerBlock = 1 << 20;

// Its reader refers to it, so it must stay where it is.
struct OpenArray {
  OpenArray(const ZipArchive& archive, std::int64_t index, const std::string& path, std::string own)
      : name(std::move(own)),
        bytes(archive, index, path + ": " + name),
        rows(name, bytes.size(), [this](void* to, std::int64_t count) { bytes.read(to, count); }) {}

  NamedArray next(std::int64_t count) const { return {name, rows.next_numbers(count)}; }

  std::string name;
  ZipMember bytes;
  NpyRows rows;
};

class FeatureArrays {
 public:
  explicit FeatureArrays(std::string path)
      : path_(std::move(path)),
        archive_(open_zip(path_, "an .npz file")),
        names_(member_names(archive_)) {}

  /// Null if there is none.
  std::unique_ptr<OpenArray> open(const std::string& name) const {
    const auto found = std::ranges::find(names_, name + ".npy");
    if (found == names_.end()) return nullptr;
    return std::make_unique<OpenArray>(archive_, found - names_.begin(), path_, name);
  }

 private:
  std::string path_;
  ZipArchive archive_;
  std::vector<std::string> names_;
};

Tensor nodes_from(std::int64_t first, std::int64_t count) {
  return counting({{count}, DType::kInt32}, Device{}, first);
}

void stream_dense(const OpenArray& array, const FeatureStream::Visit& visit) {
  const Shape& shape = array.rows.shape();
  const std::int64_t block = std::max<std::int64_t>(kValuesPerBlock / shape.cols(), 1);
  for (std::int64_t first = 0; first < shape.rows(); first += block) {
    const std::int64_t count = std::min(block, shape.rows() - first);
    const Tensor x = finite_floats(array.next(count), first);
    visit(nodes_from(first, count), x.view({count, shape.cols()}));
  }
  array.bytes.require_end();
}

void stream_csr(const FeatureArrays& arrays, const std::vector<std::int64_t>& offsets,
                std::int64_t cols, const FeatureStream::Visit& visit) {
  const auto indices = arrays.open("attr_indices");
  const auto values = arrays.open("attr_data");
  for (auto begin = offsets.begin(); begin + 1 != offsets.end();) {
    const auto end = std::upper_bound(begin + 2, offsets.end(), *begin + kValuesPerBlock) - 1;
    std::vector<std::int64_t> own(begin, end + 1);
    for (std::int64_t& offset : own) offset -= *begin;
    const std::int64_t first = begin - offsets.begin();
    const Tensor columns = whole_numbers(indices->next(own.back()));
    const Tensor x = finite_floats(values->next(own.back()), *begin);
    const Graph block = build_from(fmt::format("attr_*, counted from row {}", first), [&] {
      return Graph::from_csr(Tensor::of(own), columns, cols, x);
    });
    visit(nodes_from(first, end - begin), Features(block));
    begin = end;
  }
  indices->bytes.require_end();
  values->bytes.require_end();
}

FeatureStream csr_features(const NpzReader& file, const std::shared_ptr<FeatureArrays>& arrays) {
  if (file.contains("attr_format") && file.read_text("attr_format") != "csr") return {};
  const auto numbers = [&](const std::string& name) {
    return whole_numbers({name, file.read(name)}).to_vector<std::int64_t>();
  };
  const std::vector<std::int64_t> shape = numbers("attr_shape");
  const std::vector<std::int64_t> offsets = numbers("attr_indptr");
  if (shape.size() != 2 || shape[0] <= 0 || shape[0] != std::ssize(offsets) - 1 ||
      offsets[0] != 0 || !std::ranges::is_sorted(offsets)) {
    return {};
  }
  for (const char* name : {"attr_indices", "attr_data"}) {
    const auto array = arrays->open(name);
    if (array == nullptr || array->rows.shape() != Shape{offsets.back()}) return {};
  }
  return {
      .rows = shape[0], .cols = shape[1], .is_sparse = true, .each_block = [=](const auto& visit) {
        stream_csr(*arrays, offsets, shape[1], visit);
      }};
}

FeatureStream dense_features(const std::shared_ptr<FeatureArrays>& arrays) {
  for (const std::string name : {"x", "node_features", "attr_matrix"}) {
    const auto array = arrays->open(name);
    if (array == nullptr) continue;
    const Shape& shape = array->rows.shape();
    if (shape.rank() != 2 || shape.numel() == 0 || array->rows.is_column_major()) break;
    return {.rows = shape.rows(),
            .cols = shape.cols(),
            .may_become_sparse = true,
            .each_block = [=](const auto& visit) { stream_dense(*arrays->open(name), visit); }};
  }
  return {};
}

}  // namespace

FeatureStream stream_npz_features(const std::filesystem::path& path) {
  const NpzReader file(path);
  const auto arrays = std::make_shared<FeatureArrays>(path.string());
  FeatureStream stream =
      file.contains("attr_indptr") ? csr_features(file, arrays) : dense_features(arrays);
  if (!stream.defined()) return stream;
  stream.each_block = [path, each = std::move(stream.each_block)](const auto& visit) {
    try {
      each(visit);
    } catch (const InvalidArgument& error) {
      fail<FileError>(path.string(), "{}", error.what());
    }
  };
  return stream;
}

}  // namespace nearhop
