// Internal: the graph that a job embeds, with its pairs merged: in memory, or in a store.
#pragma once

#include <nearhop/jobs/embed/embed.h>
#include <nearhop/jobs/embed/scratch.h>
#include <nearhop/jobs/embed/sparse.h>

namespace nearhop {

class InputGraph {
 public:
  /// Both throw unless there are edges.
  InputGraph(BuiltGraph built, Pairing pairing, InputSummary summary);
  InputGraph(const GraphStore& store, InputSummary summary);

  const GraphSize& size() const { return size_; }
  const EdgeCounts& counts() const { return whole_.counts; }
  const InputSummary& summary() const { return summary_; }
  bool is_bipartite() const { return is_bipartite_; }
  std::int64_t id_bytes() const { return id_bytes_; }

  /// Maps all of a store. It is then in memory.
  void load();
  /// For one that is in memory.
  const BuiltGraph& whole() const { return whole_; }

  SparseMatrix matrix() const;
  Ids ids(std::int64_t begin, std::int64_t end) const;
  std::vector<std::int64_t> degrees(std::int64_t begin, std::int64_t end) const;

 private:
  std::optional<GraphStore> store_;
  BuiltGraph whole_;
  InputSummary summary_;
  GraphSize size_;
  bool is_bipartite_;
  std::int64_t id_bytes_;
};

/// These three build it in memory.
InputGraph read_input(const Graph& graph, const Ids& ids, const EmbedOptions& options);
InputGraph read_input(const InputPaths& paths, const EmbedOptions& options);
InputGraph read_input(EdgeSource& source, const EmbedOptions& options);

/// Within the job's limit, or from what an earlier run stored. Adds the input to the identity.
InputGraph read_input(const EmbedJob& job, Scratch& scratch);

/// What reading would give if no rows merged, and would take.
struct InputEstimate {
  GraphSize size;
  std::int64_t id_bytes;
  BuildNeeds needs;
};
InputEstimate estimate_input(const EmbedJob& job);

}  // namespace nearhop
