// Internal: takes walks. A step waits on memory twice, so many walks advance together, and each
// asks for what it will need while the others have their turn.
#pragma once

#include <nearhop/graph/walks/step_tables.h>
#include <nearhop/graph/walks/walks.h>

#include <span>
#include <string_view>

namespace nearhop {

/// Throws, naming `where`, if p or q is out of range.
void check_walk_options(std::string_view where, const WalkOptions& options);

class Walker {
 public:
  /// Row v of `ways` lists where a walk may go from v: it is the transpose of the graph to walk.
  Walker(std::string_view where, Graph ways, const WalkOptions& options);

  /// `walks` has a row for each seed, whose first entry is the start. Fills in the others.
  void operator()(std::span<const std::uint64_t> seeds, std::span<NodeId> walks) const;

 private:
  Graph ways_;
  WalkOptions options_;
  const StepTables* tables_ = nullptr;  // if steps are weighted
};

}  // namespace nearhop
