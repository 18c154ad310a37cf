// An immutable directed multigraph: a cheap handle that is safe to share between threads.
//
// An edge src -> dst sends x[src] to dst. Duplicate edges and self loops are kept, and each counts.
// Values per edge go in and come out in the order in which the edges were given.
#pragma once

#include <nearhop/engine/tensor.h>
#include <nearhop/graph/structure.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace nearhop {

struct EdgeList {
  Tensor src;  // int32
  Tensor dst;  // int32
};

class Graph {
 public:
  /// No nodes and no edges.
  Graph();

  /// Checks and copies int32 or int64 vectors of node numbers, and optional float weights. Without
  /// `num_nodes` the graph is square, and its last node is the largest one named. The graph is
  /// built on the device that holds the edges.
  static Graph from_edges(const Tensor& src, const Tensor& dst,
                          std::optional<NodeCounts> num_nodes = {}, const Tensor& weight = {});

  /// The edges into node d come from src[offsets[d]] to src[offsets[d + 1] - 1], in any order.
  static Graph from_csr(const Tensor& offsets, const Tensor& src, std::int64_t num_src,
                        const Tensor& weight = {});

  /// For code that makes CSR order itself. Trusts its arguments, and does not copy them.
  explicit Graph(std::shared_ptr<const Structure> structure, Tensor csr_weight = {},
                 Tensor edge_order = {});

  std::int64_t num_src() const { return structure().num_src(); }
  std::int64_t num_dst() const { return structure().num_dst(); }
  std::int64_t num_edges() const { return structure().num_edges(); }
  bool is_square() const { return num_src() == num_dst(); }
  bool is_weighted() const;
  Device device() const { return structure().device(); }

  /// Copies, in this graph's edge order. The weight of an unweighted graph is undefined.
  EdgeList edges() const;
  Tensor weight() const;
  /// The number of edges into each node, as int64.
  Tensor in_degrees() const;
  /// Whether each edge has its reverse, as often. Weights are not compared.
  bool is_symmetric() const;

  /// These share the structure, and keep the edge order.
  Graph with_weight(const Tensor& weight) const;
  Graph unweighted() const;
  /// With weights of another floating type. Remembered. A graph never holds 16-bit weights: here
  /// and wherever weights are given, those types mean float32.
  Graph to(DType dtype) const;
  /// A copy on another device, where all that is derived from it is then computed.
  Graph to(Device device) const;

  /// The same graph with CSR order as its edge order, so that values per edge need no permuting.
  Graph sorted() const;
  /// Edge i of the result is edge i reversed. Remembered.
  Graph transposed() const;

  /// Whether this is one rank's part of a larger graph: its own nodes, and the edges into them. It
  /// counts only those nodes, on both sides, and operators fetch the other sources from their
  /// ranks. So all ranks must make the same calls. See graph/parts/halo.h.
  bool is_part() const { return structure().halo() != nullptr; }
  /// A part's edges as an ordinary graph, whose sources are the own nodes and then the ghosts. Any
  /// other graph is returned as it is.
  Graph local() const;
  /// The inverse: this graph, which has the nodes of part.local(), as a part with the same halo. If
  /// `part` is not one, this graph itself.
  Graph as_part_like(const Graph& part) const;
  Graph as_part(std::shared_ptr<const Halo> halo, bool is_reversed = false) const;

  // For operators and transforms. These are the graph's own arrays, and must not be written.
  const Structure& structure() const { return *shared_structure(); }
  const std::shared_ptr<const Structure>& shared_structure() const;
  const Tensor& csr_weight() const;
  /// For each position in CSR order, the caller's number for that edge; undefined if they agree.
  const Tensor& edge_order() const;
  /// Its inverse: each edge's position in CSR order. Remembered.
  const Tensor& edge_positions() const;
  /// Holds what is derived from the structure and the weights together.
  const Memo& memo() const;
  /// Holds what is derived from the structure and the edge order together.
  const Memo& order_memo() const;

 private:
  struct Matrix;
  struct Order;

  Graph in_order(std::shared_ptr<const Order> order) const;

  std::shared_ptr<const Matrix> matrix_;
  std::shared_ptr<const Order> order_;  // null for CSR order
};

}  // namespace nearhop
