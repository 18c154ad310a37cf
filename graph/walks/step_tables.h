// Internal: an alias table for each row of a graph, filled when a walk first needs it. A table
// depends only on its row, so no draw depends on which walks came before.
#pragma once

#include <nearhop/graph/walks/alias.h>
#include <nearhop/graph/weights.h>

#include <atomic>
#include <string_view>

namespace nearhop {

/// Safe to share between threads. It reads the graph's arrays, and does not keep them alive.
class StepTables {
 public:
  /// Remembered. Throws, naming `where`, for a weight that is negative or not finite.
  static const StepTables& of(std::string_view where, const Graph& ways);

  explicit StepTables(const Graph& ways);

  [[gnu::always_inline]] void prefetch(NodeId node, std::int64_t edge) const {
    __builtin_prefetch(states_.data() + node);
    __builtin_prefetch(slots_.data() + edge);
  }

  /// The slot of one of a node's edges.
  AliasSlot slot(NodeId node, std::int64_t edge) const {
    const bool is_filled =
        std::atomic_ref(states_[node]).load(std::memory_order_acquire) == kFilled;
    return is_filled ? slots_[edge] : fill(node, edge);
  }

 private:
  enum State : std::uint8_t { kEmpty, kClaimed, kFilled };

  AliasSlot fill(NodeId node, std::int64_t edge) const;

  CsrView csr_;
  WeightReader weight_;
  Buffer<AliasSlot> slots_;  // one for each edge
  Buffer<State> states_;     // one for each node
};

}  // namespace nearhop
