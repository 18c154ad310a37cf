// Chooses the reader of a dataset, and the form in which its features are held.
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/feature_stream.h>
#include <nearhop/datasets/join_tables.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>

namespace nearhop {
namespace {

// Unless it `streams`, or if they cannot be streamed, the features are in the result's data.
StreamedDataset read_any_dataset(const std::filesystem::path& path, const ReadOptions& options,
                                 bool streams) {
  require(options.split >= 0, "read_dataset", "split must not be negative, found {}",
          options.split);
  const InputFormat format = input_format({path});
  const bool has_own_nodes = format == InputFormat::kNpz || format == InputFormat::kOgb;
  if (!has_own_nodes || options.tables.is_given()) return join_tables(path, options, streams);
  if (format == InputFormat::kOgb) return {read_ogb_nodes(path, options)};
  return read_npz_dataset(path, options, streams);
}

}  // namespace

// Below this share of nonzeros, an SpMM beats the dense product.
bool is_better_sparse(double density) { return density < 0.1; }

Features as_features(const Tensor& x) {
  const auto* const value = x.data<float>();
  const std::int64_t zeros =
      parallel_reduce(x.numel(), grain_for(1), std::int64_t{0}, [=](auto begin, auto end) {
        int count = 0;  // as wide as a float, for the sake of vectors
        for (auto i = begin; i < end; ++i) count += value[i] == 0 ? 1 : 0;
        return count;
      });
  const bool is_sparse = x.numel() > 0 && is_better_sparse(static_cast<double>(x.numel() - zeros) /
                                                           static_cast<double>(x.numel()));
  return is_sparse ? Features::sparse_from(x) : Features(x);
}

Dataset read_dataset(const std::filesystem::path& path, const ReadOptions& options) {
  return read_any_dataset(path, options, /*streams=*/false).data;
}

StreamedDataset stream_dataset(const std::filesystem::path& path, const ReadOptions& options) {
  StreamedDataset streamed = read_any_dataset(path, options, /*streams=*/true);
  return streamed.data.x.defined() ? as_streamed(std::move(streamed.data)) : streamed;
}

StreamedDataset as_streamed(Dataset data) {
  const Features x = std::exchange(data.x, {});
  if (!x.defined()) return {std::move(data)};
  const auto one_block = [x](const FeatureStream::Visit& visit) {
    visit(counting({{x.rows()}, DType::kInt32}, Device{}), x);
  };
  return {std::move(data), {x.rows(), x.cols(), x.dtype(), x.is_sparse(), false, one_block}};
}

}  // namespace nearhop
