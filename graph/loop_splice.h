// Internal: adds or drops the self loops of a structure on the CPU.
//
// A row's loops lie together, so each array with a value per edge is copied in stretches, from one
// row's loops to the next one's. No edge is looked at, and nothing is sorted again.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/graph/kept_edges.h>

namespace nearhop::cpu {

enum class LoopEdit : std::uint8_t { kAdd, kRemove, kReplace };

class LoopSplice {
 public:
  /// Only the nodes that are on both sides get a loop, which follows any that stay.
  LoopSplice(const Structure& structure, LoopEdit edit);

  std::int64_t num_nodes() const { return cuts_.size(); }
  std::int64_t num_kept() const { return num_edges_ - (adds_ ? num_nodes() : 0); }
  bool drops_edges() const { return num_kept() < csr_.num_edges; }
  /// The old position of the last loop that `node` loses, or else the old number of edges.
  std::int64_t last_dropped(std::int64_t node) const {
    return cuts_[node].begin < cuts_[node].end ? cuts_[node].end - 1 : csr_.num_edges;
  }

  std::shared_ptr<const Structure> structure() const;
  /// In the new CSR order, with `of_new_loop` for a node that loses no loop.
  Tensor weights(const Tensor& old, double of_new_loop) const;
  /// The edge order in which the kept edges of `old` come first, as they were, and then the loops.
  Tensor order(const Graph& old) const;
  /// For the edges of `old`, and then for any new loops.
  KeptEdges kept_edges(const Graph& old) const;

 private:
  // The old positions that a row loses, and the new position of its loop.
  struct Cut {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t to;
  };

  template <class T, class OfLoop>
  Tensor splice(const Tensor& old, const OfLoop& of_loop) const;

  CsrView csr_;
  Tensor src_;
  bool adds_;
  Buffer<Cut> cuts_;
  std::int64_t num_edges_ = 0;
};

}  // namespace nearhop::cpu
