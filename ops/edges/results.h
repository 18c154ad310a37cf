// Internal: where a kernel writes a result for each edge.
//
// Threads that scatter short rows fight over cache lines. So those are written in CSR order, and
// gathered into the caller's order afterwards.
#pragma once

#include <nearhop/ops/edges/walk.h>

namespace nearhop::cpu {

class EdgeResults {
 public:
  /// The kernel writes `dtype`, which is converted afterwards if `out` has another.
  EdgeResults(const Context& context, const Graph& graph, const MutableRows& out, DType dtype);

  MutableRows of(EdgeBatch& batch) const {
    return is_staged() ? batch.at_position(rows_) : batch.at_edge(rows_);
  }
  /// All of them. In CSR order if they have one column.
  const MutableRows& rows() const { return rows_; }

  /// Call when all are written.
  void finish() const;

 private:
  bool is_staged() const { return staged_.size() > 0; }

  Context context_;
  const Graph& graph_;
  MutableRows out_;
  Buffer<std::byte> staged_;
  MutableRows rows_;
};

}  // namespace nearhop::cpu
