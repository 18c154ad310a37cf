#include <nearhop/datasets/matrix_files.h>
#include <nearhop/datasets/whole_graph.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/store.h>

namespace nearhop {
namespace {

NamedGraph numbered(const Graph& graph, std::int64_t first) {
  const Ids sources = Ids::numbered(graph.num_src(), first);
  if (graph.is_square()) return {graph, sources};
  return {graph, Ids::bipartite(sources, Ids::numbered(graph.num_dst(), first))};
}

NamedGraph read_as(const std::filesystem::path& path, InputFormat format) {
  if (format == InputFormat::kMatrixMarket) return numbered(read_matrix_market(path), 1);
  if (format == InputFormat::kNpz) return numbered(read_npz_graph(path), 0);
  if (format == InputFormat::kOgb) return numbered(read_ogb_graph(path), 0);
  const GraphStore store(path);
  return {store.graph(), store.ids()};
}

}  // namespace

bool has_table_options(const InputOptions& options) {
  return !options.source.empty() || !options.target.empty() ||
         (!options.weight.empty() && options.weight != "none") || options.header ||
         options.delimiter || options.comments;
}

void require_no_table_options(const std::filesystem::path& path, const InputOptions& options) {
  require<FileError>(!has_table_options(options), path.string(),
                     "it is not a table, so it has no columns, header or delimiter to choose");
}

NamedGraph read_whole(const std::filesystem::path& path, InputFormat format,
                      const InputOptions& options) {
  require_no_table_options(path, options);
  NamedGraph named = read_as(path, format);
  if (options.weight == "none") named.graph = named.graph.unweighted();
  for (const auto& file : input_files({path})) named.summary.files.push_back(describe_file(file));
  named.summary.rows = named.graph.num_edges();
  return named;
}

}  // namespace nearhop
