#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/manifest.h>
#include <nearhop/jobs/evaluate/embedded_edges.h>

#include <set>

namespace nearhop {

EmbeddedEdges read_embedded_edges(const std::filesystem::path& embedding, InputPaths paths,
                                  const InputOptions& options) {
  const std::string name = embedding.string();
  // Other columns of the same files would be other links than those that the embedding saw.
  auto [files, as_embedded] = embedded_input(embedding).value_or(EmbeddedInput{{}, options});
  as_embedded.rejects.clear();  // they were listed when the edges were embedded
  as_embedded.bipartite = options.bipartite;
  if (paths.empty()) {
    for (const InputFile& file : files) {
      require<FileError>(std::filesystem::is_regular_file(file.path), name,
                         "it was made from {}, which is no file here; name the edges with --edges",
                         file.path);
      paths.emplace_back(file.path);
    }
    require(!paths.empty(), name,
            "no manifest names the files that it was made from; name them with --edges");
  }
  EmbeddedEdges seen{read_links(paths, as_embedded), !files.empty()};
  std::set<std::string> hashes;
  for (const InputFile& file : seen.graph.summary.files) hashes.insert(file.hash);
  for (const InputFile& file : files) {
    require<FileError>(
        hashes.contains(file.hash), name,
        "it was made from {} (hash {}), and no file of these edges has those contents, so links "
        "that it saw could pass for held out; name that file with --edges",
        file.path, file.hash);
  }
  return seen;
}

NamedGraph read_links(const InputPaths& paths, const InputOptions& options) {
  const bool is_table = input_format(paths) == InputFormat::kTable;
  return read_graph(paths, is_table ? options : InputOptions{.bipartite = options.bipartite});
}

}  // namespace nearhop
