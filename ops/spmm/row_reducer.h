// Internal: SpMM's inner loop, for kernels that make their own messages a batch at a time.
#pragma once

#include <nearhop/ops/edges/walk.h>
#include <nearhop/ops/spmm/kernels.h>

#include <memory>

namespace nearhop::cpu {

struct RowReducerArgs {
  MutableRows out;  // a row for each destination
  Reduce reduce = Reduce::kSum;
  EpilogueArgs epilogue{};
  MutableMatrixRef winner{};     // as in SpmmArgs
  const void* weight = nullptr;  // likewise
};

/// Shared by the threads of a walk. Each batch must be added once, and then finish() called.
class RowReducer {
 public:
  static std::unique_ptr<RowReducer> create(const EdgeWalk& walk, const RowReducerArgs& args);

  virtual ~RowReducer() = default;

  /// `messages` come from batch.at_src(), or have no index, and may have 16 bits. For a sum or a
  /// mean, `weights` may be scratch rows with a factor for each head.
  virtual void add(EdgeBatch& batch, const Rows& messages, const Rows& weights) const = 0;
  void add(EdgeBatch& batch, const Rows& messages) const { add(batch, messages, {}); }

  /// Writes the rows of hubs.
  virtual void finish() const = 0;
};

/// spmm() for 16-bit and 8-bit rows that no inner loop reads. int8 is multiplied by
/// `column_factors`.
void spmm_in_batches(const Context& context, const SpmmArgs& args, const void* column_factors);

}  // namespace nearhop::cpu
