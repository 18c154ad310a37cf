// The steps that ProNE, FastRP and Cleora are written in. Each gives the same bits in memory and in
// files: dense steps take blocks of rows, and products take slices of columns.
//
// Steps are numbered, and after any of them the Workspace may save the matrices that are still in
// use. To resume, the method runs again from its start, and the steps up to that one return at
// once. So a method looks at a matrix only from within a step.
//
// On several ranks, each runs the method on its own part of the graph. A tall matrix has the rows
// of the own nodes, while sums and products are over the whole graph. So all must take the same
// steps.
#pragma once

#include <nearhop/datasets/build_graph.h>
#include <nearhop/jobs/embed/input_graph.h>
#include <nearhop/jobs/embed/journal.h>
#include <nearhop/jobs/embed/sparse.h>
#include <nearhop/jobs/embed/tall.h>

#include <optional>

namespace nearhop {

/// y becomes scale * matrix y, plus the chain's input if `adds_input`.
struct Product {
  const SparseMatrix* matrix;
  double scale = 1;
  bool adds_input = false;
};

/// A matrix that is moved into a step gives its memory, or its file, to the result.
class Workspace {
 public:
  /// Without `scratch` nothing is saved. `name` tells its files from another workspace's, and
  /// names its stage to `progress`.
  Workspace(std::string name, const InputGraph& graph, std::int64_t dim, Device device,
            Layout layout, ScratchFolder* scratch = nullptr, BuildProgress progress = {});

  const InputGraph& graph() const { return *graph_; }
  const Layout& layout() const { return layout_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }

  /// The graph's own matrix, and its transpose. Both stay on the CPU.
  const SparseMatrix& edges() const { return edges_; }
  const SparseMatrix& reversed_edges();
  /// As SparseMatrix::reweighted(), and ready for multiply().
  SparseMatrix reweighted(const SparseMatrix& matrix, const SparseMatrix::Reweight& reweight,
                          std::optional<float> loop_weight = {}) const;

  /// From a number for each own node: one for each column of edges(), the ghosts' included.
  std::vector<double> with_ghosts(std::vector<double> numbers) const;
  /// Of a number for each own node, over all ranks.
  double total(const std::vector<double>& numbers) const;
  /// The first rank's, on this device. Ranks on unlike processors could round a decomposition
  /// differently, and so choose different signs or axes.
  Tensor agreed(const Tensor& decomposition) const;

  /// Called on several threads, with blocks whose bounds depend on the number of nodes alone.
  using OfRange = std::function<Tensor(std::int64_t begin, std::int64_t end)>;
  using OfBlock = std::function<Tensor(std::int64_t begin, Tensor block)>;

  TallMatrix generate(const OfRange& rows);
  TallMatrix map(TallMatrix x, const OfBlock& rows);
  /// The sum of a small tensor from each block, in order and in float64, on the CPU.
  Tensor sum(const TallMatrix& x, const OfBlock& term);
  /// Takes x through a chain of products.
  TallMatrix multiply(TallMatrix x, const std::vector<Product>& chain);

 private:
  std::int64_t block_rows() const;
  void for_each_range(const std::function<void(std::int64_t, std::int64_t)>& body) const;
  TallMatrix place_for_result(const TallMatrix& input) const;
  TallMatrix multiply_in_memory(TallMatrix x, const std::vector<Product>& chain) const;
  TallMatrix multiply_in_slices(const TallMatrix& x, const std::vector<Product>& chain) const;
  void report(double fraction) const;

  std::string name_;
  const InputGraph* graph_;
  Shape shape_;
  Device device_;
  Layout layout_;
  BuildProgress progress_;
  SparseMatrix edges_;
  std::optional<SparseMatrix> reversed_edges_;
  Journal journal_;
};

}  // namespace nearhop
