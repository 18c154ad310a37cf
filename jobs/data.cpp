#include <nearhop/datasets/data_kind.h>
#include <nearhop/datasets/split.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/data.h>
#include <nearhop/jobs/scatter_dataset.h>

namespace nearhop {
namespace {

template <class Labelled>
Labelled with_fold(Labelled data, const DataOptions& options) {
  if (options.folds == 0) return data;
  require(data.y.defined(), "folds", "the data has no labels");
  require(options.split >= 0 && options.split < options.folds, "folds",
          "split must be from 0 to {}, found {}", options.folds - 1, options.split);
  Split fold = k_fold_splits(
      data.y,
      {.folds = options.folds, .validate = !options.no_test, .seed = options.seed})[options.split];
  if (options.no_test) std::swap(fold.val, fold.test);
  data.train = fold.train;
  data.val = fold.val;
  data.test = fold.test;
  data.num_splits = 0;
  return data;
}

// New data need not have the attributes that a model was trained without.
bool must_leave_out(const DataOptions& options) {
  return !options.attributes && options.with_targets;
}

DataKind checked_kind(const std::filesystem::path& path, const DataOptions& options) {
  const DataKind kind = data_kind(path, options.tables);
  require(!options.no_test || options.folds > 0, "read_data", "no_test needs folds");
  require(!must_leave_out(options) || kind == DataKind::kGraphs, path.string(),
          "only collections of graphs have attributes to leave out");
  return kind;
}

ReadOptions for_one_graph(const DataOptions& options) {
  return {.split = options.folds > 0 ? 0 : options.split,
          .seed = options.seed,
          .target = options.target,
          .with_targets = options.with_targets,
          .tables = options.tables};
}

}  // namespace

Data read_data(const std::filesystem::path& path, const DataOptions& options) {
  const DataKind kind = checked_kind(path, options);
  if (kind == DataKind::kNodes)
    return with_fold(read_dataset(path, for_one_graph(options)), options);
  if (kind == DataKind::kGraphs) {
    GraphCollection data = read_collection(path, {.split = options.folds > 0 ? 0 : options.split,
                                                  .seed = options.seed,
                                                  .target = options.target,
                                                  .attributes = options.attributes,
                                                  .with_targets = options.with_targets,
                                                  .labels = options.labels});
    require(!must_leave_out(options) || data.left_out_attributes, path.string(),
            "there are no attributes to leave out; only TU's are, where it has labels as well");
    return with_fold(std::move(data), options);
  }
  require(options.split == 0 && options.folds == 0 && !options.target, path.string(),
          "{} have one split and no targets, so there is no split, fold or target to choose",
          to_string(kind));
  if (kind == DataKind::kTriples) return read_triples(path);
  return read_interactions(path);
}

std::optional<StreamedDataset> stream_data(const std::filesystem::path& path,
                                           const DataOptions& options) {
  if (checked_kind(path, options) != DataKind::kNodes) return {};
  StreamedDataset streamed = stream_dataset(path, for_one_graph(options));
  streamed.data = with_fold(std::move(streamed.data), options);
  return streamed;
}

}  // namespace nearhop
