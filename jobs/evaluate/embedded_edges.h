// The edges that an embedding in a file was made from, by way of its manifest.
#pragma once

#include <nearhop/datasets/read_graph.h>

#include <filesystem>

namespace nearhop {

struct EmbeddedEdges {
  NamedGraph graph;
  /// False if no manifest describes this very embedding, so that the edges are taken on trust.
  bool is_verified = false;
};

/// Reads `paths`, or if there are none the files that the manifest names. They are read as the
/// manifest says that they were, and without one as `options` say. Throws FileError if a file that
/// was embedded is not among them.
EmbeddedEdges read_embedded_edges(const std::filesystem::path& embedding, InputPaths paths,
                                  const InputOptions& options);

/// As read_graph(), but the options about columns and rows count only if the input is a table.
NamedGraph read_links(const InputPaths& paths, const InputOptions& options);

}  // namespace nearhop
