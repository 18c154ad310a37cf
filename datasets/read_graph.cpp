#include <nearhop/datasets/build_graph.h>
#include <nearhop/datasets/whole_graph.h>

namespace nearhop {
namespace {

NamedGraph read_rows(EdgeSource source) {
  const bool is_directed = source.options().directed.value_or(true);
  BuiltGraph built = build_graph(source, is_directed ? Pairing::kAsGiven : Pairing::kUndirected);
  return {std::move(built.graph), std::move(built.ids), source.summary()};
}

}  // namespace

NamedGraph read_graph(const InputPaths& paths, const InputOptions& options) {
  const InputFormat format = input_format(paths);
  const bool is_as_stored = options.directed.value_or(true) && !options.bipartite;
  if (format != InputFormat::kTable && is_as_stored) return read_whole(paths[0], format, options);
  return read_rows(EdgeSource(paths, options));
}

NamedGraph read_graph(ArrowArrayStream* table, const InputOptions& options) {
  return read_rows(EdgeSource(table, options));
}

}  // namespace nearhop
