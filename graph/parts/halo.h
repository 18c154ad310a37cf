// What joins one rank's part of a graph to the others.
//
// A rank owns some nodes, and holds the edges into them. The sources of those edges that other
// ranks own are its ghosts. Locally the own nodes come first, in ascending order, and then the
// ghosts, by owner and ascending. Only the rows of ghosts ever cross between ranks.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/graph/parts/exchange.h>

#include <atomic>
#include <string_view>

namespace nearhop {

/// Immutable but for its count of bytes, and shared by all the graphs made from one part.
class Halo {
 public:
  struct Layout {
    /// int32: the whole graph's number for each own node and ghost.
    Tensor nodes{};
    std::int64_t num_own = 0;
    /// Where each rank's ghosts begin among the ghosts, and then the end.
    std::vector<std::int64_t> first_ghost{};
    /// int32: the own nodes that are ghosts of each other rank in turn, by local number.
    Tensor sent{};
    /// Where each rank's begin in that, and then the end.
    std::vector<std::int64_t> first_sent{};
    /// int32: the local numbers of the own nodes and the ghosts, community by community.
    Tensor order{};
    /// For choices that all ranks must make alike: the most own nodes of any rank, and the most
    /// rows in its buffers, which hold its own nodes and ghosts twice and what it sends once.
    std::int64_t most_own = 0;
    std::int64_t most_rows = 0;
    /// Whether a Plan may exchange constants once, and not at each run.
    bool may_hoist = false;
  };

  /// Trusts its arguments. `exchange` must outlive it.
  Halo(const Exchange& exchange, Layout layout)
      : exchange_(&exchange), layout_(std::move(layout)) {}

  const Layout& layout() const { return layout_; }
  const Tensor& nodes() const { return layout_.nodes; }
  std::int64_t num_own() const { return layout_.num_own; }
  std::int64_t num_local() const { return layout_.nodes.numel(); }
  std::int64_t num_ghosts() const { return num_local() - num_own(); }
  std::int64_t num_sent() const { return layout_.sent.numel(); }

  /// Starts to send `sent`, which has a row for each of layout().sent, and to fill `ghosts`. Both
  /// are contiguous, of any type. On a GPU they pass through the host.
  std::unique_ptr<Transfer> start(const Tensor& sent, const Tensor& ghosts) const;
  /// The other way: sends each row of `ghosts` to its owner, and fills `sent`.
  std::unique_ptr<Transfer> start_reverse(const Tensor& ghosts, const Tensor& sent) const;

  /// A vector with a value for each own node, followed by the values of the ghosts. It is never
  /// recorded: with_ghosts() in ops/halo/halo.h is the operator.
  Tensor extended(const Tensor& per_node) const;

  /// What this rank has sent so far. Over all ranks, as much has been received.
  std::int64_t bytes_sent() const { return bytes_sent_; }

  // For operators. Both are remembered.
  /// layout().sent, as int64.
  const Tensor& sent_on(Device device) const;
  /// Has an edge from each sent row to its own node.
  const Graph& returns_on(Device device) const;

 private:
  std::unique_ptr<Transfer> move_rows(const Tensor& from,
                                      const std::vector<std::int64_t>& first_from, const Tensor& to,
                                      const std::vector<std::int64_t>& first_to) const;

  const Exchange* exchange_;
  Layout layout_;
  mutable std::atomic<std::int64_t> bytes_sent_{0};
  Memo memo_;
};

/// Throws unless `part` is one.
const Halo& halo_of(const Graph& part);

/// graph.local(), for what needs each own node's whole row. Refuses the transpose of a part.
Graph local_rows(std::string_view where, const Graph& graph);

}  // namespace nearhop
