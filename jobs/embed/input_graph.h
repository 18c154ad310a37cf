// Internal: the graph that a job embeds, with its pairs merged: in memory, in a store, or one
// rank's part of it.
#pragma once

#include <nearhop/jobs/embed/embed.h>
#include <nearhop/jobs/embed/scratch.h>
#include <nearhop/jobs/embed/sparse.h>
#include <nearhop/jobs/ranks/part.h>

namespace nearhop {

class InputGraph {
 public:
  /// Both throw unless there are edges.
  InputGraph(BuiltGraph built, Pairing pairing, InputSummary summary);
  InputGraph(const GraphStore& store, InputSummary summary);

  /// Both are for one that is in a store. The second is collective, and its result is in memory.
  const GraphStore& store() const;
  InputGraph part(const Ranks& ranks, const Partition& partition) const;

  /// These five describe the whole graph, also for a part.
  const GraphSize& size() const { return size_; }
  const EdgeCounts& counts() const { return held_.counts; }
  const InputSummary& summary() const { return summary_; }
  bool is_bipartite() const { return is_bipartite_; }
  std::int64_t id_bytes() const { return id_bytes_; }

  /// The ranks that hold its parts, or else this process alone.
  const Ranks& ranks() const { return *ranks_; }
  /// The nodes that are held here: all, or a part's own. What follows numbers them from 0.
  std::int64_t num_own() const { return store_ ? size_.num_nodes : held_.graph.num_dst(); }
  /// A part's, by their numbers in the whole graph. Otherwise none.
  std::span<const NodeId> own_nodes() const;
  std::int64_t whole_number(std::int64_t own) const {
    return held_.graph.is_part() ? own_nodes()[own] : own;
  }

  /// Maps all of a store. It is then in memory.
  void load();
  /// For one that is in memory.
  const BuiltGraph& held() const { return held_; }

  SparseMatrix matrix() const;
  Ids ids(std::int64_t begin, std::int64_t end) const;
  std::vector<std::int64_t> degrees(std::int64_t begin, std::int64_t end) const;

 private:
  std::optional<GraphStore> store_;
  BuiltGraph held_;
  InputSummary summary_;
  GraphSize size_;
  bool is_bipartite_;
  std::int64_t id_bytes_;
  const Ranks* ranks_ = &alone();
};

/// These three build it in memory.
InputGraph read_input(const Graph& graph, const Ids& ids, const EmbedOptions& options);
InputGraph read_input(const InputPaths& paths, const EmbedOptions& options);
InputGraph read_input(EdgeSource& source, const EmbedOptions& options);

/// Within the job's limit, or from what an earlier run stored. Adds the input to the identity.
/// Collective: of several ranks only the first reads, into a store that all then open.
InputGraph read_input(const EmbedJob& job, ScratchFolder& scratch);

/// What reading would give if no rows merged, and would take.
struct InputEstimate {
  GraphSize size;
  std::int64_t id_bytes;
  BuildNeeds needs;
};
InputEstimate estimate_input(const EmbedJob& job);

}  // namespace nearhop
