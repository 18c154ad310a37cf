#include <nearhop/engine/check.h>
#include <nearhop/jobs/fingerprint.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/jobs/scatter_dataset.h>

namespace nearhop {
namespace {

void require_readable_by_all(const std::filesystem::path& path, const NodeTables& tables) {
  InputPaths inputs = tables.more_edges;
  inputs.insert(inputs.end(), {path, tables.features, tables.labels});
  for (const std::filesystem::path& input : inputs) {
    std::error_code ignored;
    require<FileError>(input != "-" && !std::filesystem::is_other(input, ignored), input.string(),
                       "each rank must read all of this data, so it cannot come from a pipe");
  }
}

}  // namespace

Data read_whole_data(const Ranks& ranks, const std::filesystem::path& path,
                     const DataOptions& options) {
  if (ranks.size() == 1) return read_data(path, options);
  require_readable_by_all(path, options.tables);
  DataOptions own = options;
  if (!ranks.is_first()) own.tables.edges.rejects.clear();
  Data data = read_data(path, own);
  require_same_contents(ranks, path, fingerprint(data));
  return data;
}

Data read_part(const Ranks& ranks, const std::filesystem::path& path, const DataOptions& options,
               const std::filesystem::path& partition) {
  if (ranks.size() == 1) return read_data(path, options);
  std::optional<StreamedDataset> whole;
  if (ranks.is_first()) whole = stream_data(path, options);
  if (ranks.all_reduce(std::int64_t{whole && whole->features.defined()}) == 0) {
    require<FileError>(partition.empty(), path.string(),
                       "only one graph with features is divided by a partition");
    whole.reset();
    return read_whole_data(ranks, path, options);
  }
  return scatter_dataset(ranks, std::move(whole).value_or(StreamedDataset()), path, partition);
}

Dataset take_part(const Ranks& ranks, const Dataset& whole) {
  if (ranks.size() == 1) return whole;
  return scatter_dataset(ranks,
                         ranks.is_first() ? as_streamed(whole.to(Device{})) : StreamedDataset());
}

bool runs_on_parts(ModelKind kind) { return kind != ModelKind::kH2gcn && kind != ModelKind::kRgcn; }

void require_runs_on_parts(ModelKind kind) {
  require(runs_on_parts(kind), name_of(kind),
          "it cannot run on a graph that is divided among ranks, since {}",
          kind == ModelKind::kH2gcn
              ? "it needs the graph of two hops; use one process"
              : "it groups all edges by type; use one process, or train with --batch-size");
}

}  // namespace nearhop
