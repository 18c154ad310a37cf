// A square sparse matrix as blocks of rows: one block in memory, or many that stream from a file.
//
// One in memory may be a rank's part. Its columns are then the own nodes and the ghosts, and so are
// the rows of its transpose, which hold only those of their edges that this rank has.
#pragma once

#include <nearhop/graph/store.h>
#include <nearhop/jobs/embed/blocks.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace nearhop {

struct SparseRow {
  std::int64_t node;
  std::span<const NodeId> src;
  /// Null if all are 1.
  const float* weights;

  double weight(std::size_t position) const { return weights != nullptr ? weights[position] : 1; }
  double total_weight() const;
};

class SparseMatrix {
 public:
  /// The graph is in CSR order.
  explicit SparseMatrix(Graph graph);
  explicit SparseMatrix(const GraphStore& store);

  std::int64_t num_rows() const { return starts_.back().row; }

  /// Hands over each block, as a graph of its rows and all sources, on several threads.
  void for_each(const Layout& layout,
                const std::function<void(std::int64_t first_row, const Graph& block)>& body) const;

  /// A number for each row.
  std::vector<double> map_rows(const Layout& layout,
                               const std::function<double(const SparseRow&)>& number) const;

  /// The same for a number that is a sum over the row's edges, and so can be added up from several
  /// ranks. Collective. The result is for the own nodes.
  std::vector<double> sum_rows(const Layout& layout,
                               const std::function<double(const SparseRow&)>& number) const;

  /// Gives the new weight of each edge of a row.
  using Reweight = std::function<void(const SparseRow& row, float* weights)>;
  /// With other weights, after each node is given one more loop of `loop_weight`, if there is one.
  SparseMatrix reweighted(const Layout& layout, const Reweight& reweight,
                          std::optional<float> loop_weight = {}) const;

  SparseMatrix transposed(const Layout& layout) const;

  /// One that is in memory.
  SparseMatrix to(Device device) const { return SparseMatrix(load_(0).to(device)); }

 private:
  struct Start {
    std::int64_t row;
    std::int64_t edge;
  };
  class BlockFile;

  SparseMatrix(std::vector<Start> starts, std::function<Graph(std::int64_t)> load)
      : starts_(std::move(starts)), load_(std::move(load)) {}

  std::int64_t num_blocks() const { return std::ssize(starts_) - 1; }

  /// Of each block, and then the end.
  std::vector<Start> starts_;
  bool has_ghost_rows_ = false;
  std::function<Graph(std::int64_t block)> load_;
};

}  // namespace nearhop
