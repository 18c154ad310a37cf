// The embedding job: from edges to a vector for each id. docs/embedding.md is its manual.
//
// One build, device and seed give each id the same bits at any thread count, in any order of rows
// and files, within any memory limit, and however often the job is killed and resumed. On
// several ranks (docs/cluster.md) the result is the same to rounding.
#pragma once

#include <nearhop/datasets/build_graph.h>
#include <nearhop/datasets/embedding_file.h>
#include <nearhop/jobs/embed/method.h>

#include <optional>

namespace nearhop {

/// How far the vectors of ids that are in both embeddings have moved, as 1 - cosine: from 0 to 2.
struct Drift {
  static constexpr int kBins = 40;

  InputFile previous{};
  std::int64_t shared = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;
  double mean_unaligned = 0;
  double mean = 0;
  double median = 0;
  double p95 = 0;
  /// Counts of ids, in bins of equal width.
  std::array<std::int64_t, kBins> histogram{};
  /// Up to ten, the farthest first.
  std::vector<std::pair<std::string, double>> most_moved{};
};

/// How a job on several ranks was divided, in totals over the ranks.
struct RanksReport {
  int count = 1;
  /// Stored edges whose ends are on different ranks, and the rows that cross for each product.
  std::int64_t cut_edges = 0;
  std::int64_t ghosts = 0;
  std::int64_t bytes_sent = 0;
};

/// Of several ranks, only the first gets `input`, `warnings`, `resumed` and `output`.
struct EmbedReport {
  /// With every parameter.
  MethodSettings settings{};
  InputSummary input{};
  GraphSize size{};
  EdgeCounts counts{};
  bool bipartite = false;
  /// Nodes that the method had nothing to say of, such as those with no edges.
  std::int64_t zero_vectors = 0;
  std::optional<Drift> drift{};
  std::vector<std::string> warnings{};

  /// The columns that were aggregated at a time, or 0 if all was in memory.
  std::int64_t slice_cols = 0;
  /// Whether it carried on from an earlier run.
  bool resumed = false;
  RanksReport ranks{};
  double read_seconds = 0;
  /// For finding the parts, and loading them.
  double partition_seconds = 0;
  double embed_seconds = 0;
  double write_seconds = 0;
  InputFile output{};

  double seconds() const {
    return read_seconds + partition_seconds + embed_seconds + write_seconds;
  }
};

struct EmbedOptions {
  MethodSettings settings{};
  /// Edges are undirected unless `directed` is true, or a graph store was made so. Repeated pairs
  /// merge. A negative weight is an error.
  InputOptions input{};
  /// An earlier embedding of the same width. The result is rotated to match it on shared ids.
  std::filesystem::path align_to{};

  /// All optional, and called on the caller's thread.
  BuildProgress progress{};
  std::function<void(const InputSummary&)> on_read{};
  std::function<void(const std::string&)> on_warning{};
};

struct EmbeddedGraph {
  Ids ids;
  /// float32 [ids, dim], on the CPU.
  Tensor vectors;
  EmbedReport report;

  /// For write_embedding(). It shares the memory.
  EmbeddingSource source() const;
};

/// In memory. Each edge of `graph` counts as a row of a file. Without `ids`, they are the nodes'
/// numbers; a graph that is not square is bipartite.
EmbeddedGraph embed(const Graph& graph, const Ids& ids = {}, const EmbedOptions& options = {});
EmbeddedGraph embed(const InputPaths& paths, const EmbedOptions& options = {});
/// Reads `source` to its end, as its own options say.
EmbeddedGraph embed(EdgeSource& source, const EmbedOptions& options = {});

/// The number of edges into each of the nodes from `begin` up to `end`.
using DegreeSource = std::function<std::vector<std::int64_t>(std::int64_t begin, std::int64_t end)>;

struct EmbedJob : EmbedOptions {
  InputPaths edges{};
  std::filesystem::path output{};
  /// For the resident memory of the whole process, and so of each rank. On the CPU only.
  std::optional<std::int64_t> memory_limit{};
  /// Where the job makes its own folder. The default is the folder of the output.
  std::filesystem::path scratch{};
  /// For several ranks: the file of a partition, which is found and saved there if there is none.
  std::filesystem::path partition{};
  /// By default a minute, or ten times what the last checkpoint took.
  std::optional<double> checkpoint_seconds{};
  /// Discards what a killed run left.
  bool restart = false;
  /// Called once the output is written, while its vectors are still at hand. On the first rank
  /// only.
  std::function<void(const EmbeddingSource&, const DegreeSource&, const EmbedReport&)> inspect{};
};

/// Writes the output and its manifest, each whole or not at all. Resumes a killed run of the same
/// job, and throws FileError if that had other inputs or settings. Throws OutOfMemory, before the
/// method starts, with the least limit that would do.
///
/// In a process that has joined a job of several ranks (jobs/ranks/job.h), all must call it alike.
/// Each then embeds its own part of the graph, and writes a shard.
EmbedReport run_embed_job(const EmbedJob& job);

/// In bytes, at most. Repeated pairs are counted as if they did not merge.
struct EmbedNeeds {
  GraphSize size{};
  /// The peak without a limit, and the least limit that would do.
  std::int64_t memory = 0;
  std::int64_t least_memory_limit = 0;
  /// With the job's own limit, or lack of one.
  std::int64_t scratch_disk = 0;
  std::int64_t output_disk = 0;
};

/// Reads the input once, and writes nothing.
EmbedNeeds estimate_embed_job(const EmbedJob& job);

/// The JSON object that goes to the output's manifest_path().
std::string embed_manifest(const EmbedOptions& options, const EmbedReport& report);

}  // namespace nearhop
