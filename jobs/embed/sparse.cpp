#include <nearhop/engine/file.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/embed/sparse.h>
#include <nearhop/ops/halo/halo.h>

#include <numeric>

namespace nearhop {
namespace {

// spmm() copies x for a graph with more edges than sources, and a block must not make it do that.
std::int64_t block_edges(std::int64_t num_nodes) {
  return std::clamp(num_nodes, kSparseBlockRows, kSparseBlockEdges);
}

Graph weighted_graph(std::int64_t num_src, Tensor offsets, Tensor src, Tensor weight) {
  return Graph(std::make_shared<const Structure>(num_src, std::move(offsets), std::move(src)),
               std::move(weight));
}

// Calls body(row, its first edge in the block).
template <class Body>
void for_each_row(std::int64_t first_row, const Graph& block, const Body& body) {
  const Graph local = block.local();
  const CsrView csr(local.structure());
  const auto* const weights = block.csr_weight().data<float>();
  parallel_each(csr.num_dst, 4 * csr.typical_degree(), [&](std::int64_t row) {
    const std::int64_t edge = csr.offsets[row];
    body(SparseRow{first_row + row, csr.row(row), weights != nullptr ? weights + edge : nullptr},
         edge);
  });
}

Graph reweight_block(std::int64_t first_row, const Graph& block,
                     const SparseMatrix::Reweight& reweight) {
  Tensor weight = Tensor::empty({{block.num_edges()}});
  auto* const weights = weight.mutable_data<float>();
  for_each_row(first_row, block,
               [&](const SparseRow& row, std::int64_t edge) { reweight(row, weights + edge); });
  return Graph(block.shared_structure(), std::move(weight));
}

// The graph's own transform cannot do this, since a block does not know its place on the diagonal.
Graph reweight_with_loops(std::int64_t first_row, const Graph& block, float loop_weight,
                          const SparseMatrix::Reweight& reweight) {
  const std::int64_t num_edges = block.num_edges() + block.num_dst();
  Tensor offset = Tensor::empty({{block.num_dst() + 1}, DType::kInt64});
  Tensor source = Tensor::empty({{num_edges}, DType::kInt32});
  Tensor weight = Tensor::empty({{num_edges}});
  auto* const offsets = offset.mutable_data<std::int64_t>();
  auto* const sources = source.mutable_data<NodeId>();
  auto* const weights = weight.mutable_data<float>();
  offsets[block.num_dst()] = num_edges;
  for_each_row(first_row, block, [&](const SparseRow& row, std::int64_t old_edge) {
    const std::int64_t edge = offsets[row.node - first_row] = old_edge + row.node - first_row;
    std::size_t loop = 0;
    for (std::size_t i = 0; i < row.src.size(); ++i) {
      const std::size_t after_loop = row.src[i] > row.node ? 1 : 0;
      sources[edge + i + after_loop] = row.src[i];
      weights[edge + i + after_loop] = static_cast<float>(row.weight(i));
      loop += 1 - after_loop;
    }
    sources[edge + loop] = static_cast<NodeId>(row.node);
    weights[edge + loop] = loop_weight;
    reweight({row.node, {sources + edge, row.src.size() + 1}, weights + edge}, weights + edge);
  });
  return weighted_graph(block.local().num_src(), std::move(offset), std::move(source),
                        std::move(weight))
      .as_part_like(block);
}

}  // namespace

double SparseRow::total_weight() const {
  return weights != nullptr ? std::accumulate(weights, weights + src.size(), 0.0)
                            : static_cast<double>(src.size());
}

// For each block in turn: its offsets from 0, its sources and its weights.
class SparseMatrix::BlockFile {
 public:
  BlockFile(const Layout& layout, std::vector<Start> starts)
      : file_(File::scratch(layout.folder)), starts_(std::move(starts)) {}

  void write(std::int64_t first_row, const Graph& block) const {
    const auto index = std::ranges::lower_bound(starts_, first_row, {}, &Start::row);
    std::int64_t at = offset(index - starts_.begin());
    for (const Tensor& array :
         {block.structure().offsets(), block.structure().src(), block.csr_weight()}) {
      file_.write(at, array.matrix().data, bytes_of(array));
      at += bytes_of(array);
    }
  }

  Graph read(std::int64_t index) const {
    std::int64_t at = offset(index);
    const auto next = [&](std::int64_t count, DType dtype) {
      Tensor array = Tensor::empty({{count}, dtype});
      file_.read(at, array.mutable_matrix().data, bytes_of(array));
      at += bytes_of(array);
      return array;
    };
    const std::int64_t num_edges = starts_[index + 1].edge - starts_[index].edge;
    Tensor offsets = next(starts_[index + 1].row - starts_[index].row + 1, DType::kInt64);
    Tensor src = next(num_edges, DType::kInt32);
    return weighted_graph(starts_.back().row, std::move(offsets), std::move(src),
                          next(num_edges, DType::kFloat32));
  }

  static SparseMatrix matrix(const std::shared_ptr<const BlockFile>& file) {
    return {file->starts_, [file](std::int64_t index) { return file->read(index); }};
  }

 private:
  static std::int64_t bytes_of(const Tensor& array) {
    return array.numel() * static_cast<std::int64_t>(size_of(array.dtype()));
  }
  std::int64_t offset(std::int64_t index) const {
    return 8 * (starts_[index].row + index + starts_[index].edge);
  }

  File file_;
  std::vector<Start> starts_;
};

SparseMatrix::SparseMatrix(Graph graph)
    : starts_{{0, 0}, {graph.local().num_dst(), graph.num_edges()}},
      has_ghost_rows_(graph.structure().is_reversed()),
      load_([whole = std::move(graph)](std::int64_t /*block*/) { return whole; }) {}

SparseMatrix::SparseMatrix(const GraphStore& store) : starts_{{0, 0}} {
  const std::int64_t num_nodes = store.info().num_dst;
  const std::int64_t bytes = block_edges(num_nodes) * (store.info().is_weighted ? 8 : 4);
  while (starts_.back().row < num_nodes) {
    const std::int64_t row = starts_.back().row;
    const std::int64_t end = std::min(row + kSparseBlockRows, store.end_of_rows(row, bytes));
    starts_.push_back({end, store.first_edge(end)});
  }
  load_ = [store, starts = starts_](std::int64_t block) {
    return store.rows(starts[block].row, starts[block + 1].row);
  };
}

void SparseMatrix::for_each(const Layout& layout,
                            const std::function<void(std::int64_t, const Graph&)>& body) const {
  const auto visit = [&](std::int64_t block) { body(starts_[block].row, load_(block)); };
  // Only one hub is in memory at a time.
  const auto is_large = [&](std::int64_t block) {
    return starts_[block + 1].edge - starts_[block].edge > kSparseBlockEdges + kSparseBlockRows;
  };
  for_each_block(num_blocks(), layout.workers, [&](std::int64_t block) {
    if (!is_large(block)) visit(block);
  });
  for_each_block(num_blocks(), 1, [&](std::int64_t block) {
    if (is_large(block)) visit(block);
  });
}

std::vector<double> SparseMatrix::map_rows(
    const Layout& layout, const std::function<double(const SparseRow&)>& number) const {
  std::vector<double> numbers(num_rows());
  for_each(layout, [&](std::int64_t first_row, const Graph& block) {
    for_each_row(first_row, block, [&](const SparseRow& row, std::int64_t /*edge*/) {
      numbers[row.node] = number(row);
    });
  });
  return numbers;
}

std::vector<double> SparseMatrix::sum_rows(
    const Layout& layout, const std::function<double(const SparseRow&)>& number) const {
  std::vector<double> numbers = map_rows(layout, number);
  if (!has_ghost_rows_) return numbers;
  return sum_at_owners(load_(0), Tensor::of(numbers)).to_vector<double>();
}

SparseMatrix SparseMatrix::reweighted(const Layout& layout, const Reweight& reweight,
                                      std::optional<float> loop_weight) const {
  const auto convert = [&](std::int64_t first_row, const Graph& block) {
    return loop_weight ? reweight_with_loops(first_row, block, *loop_weight, reweight)
                       : reweight_block(first_row, block, reweight);
  };
  if (!layout.in_files()) return SparseMatrix(convert(0, load_(0)));
  std::vector<Start> starts = starts_;
  for (Start& start : starts) start.edge += loop_weight ? start.row : 0;
  const auto file = std::make_shared<const BlockFile>(layout, std::move(starts));
  for_each(layout, [&](std::int64_t first_row, const Graph& block) {
    file->write(first_row, convert(first_row, block));
  });
  return BlockFile::matrix(file);
}

// In files: counts the columns, and then makes one pass for each run of them that fits in memory.
SparseMatrix SparseMatrix::transposed(const Layout& layout) const {
  if (!layout.in_files()) return SparseMatrix(load_(0).transposed().sorted());
  const auto for_each_edge = [&](const auto& body) {
    for_each_block(num_blocks(), 1, [&](std::int64_t index) {
      const Graph block = load_(index);
      const CsrView csr(block.structure());
      const auto* const weights = block.csr_weight().data<float>();
      for (std::int64_t row = 0; row < csr.num_dst; ++row) {
        for (std::int64_t edge = csr.offsets[row]; edge < csr.offsets[row + 1]; ++edge) {
          body(csr.src[edge], starts_[index].row + row, weights != nullptr ? weights[edge] : 1.0F);
        }
      }
    });
  };
  const std::int64_t num_nodes = num_rows();
  // Each column's first edge, which moves on to its end as the column is filled.
  std::vector<std::int64_t> cursors(num_nodes + 1);
  for_each_edge([&](NodeId column, std::int64_t, float) { ++cursors[column + 1]; });
  std::partial_sum(cursors.begin(), cursors.end(), cursors.begin());
  std::vector<Start> starts{{0, 0}};
  for (std::int64_t end = 1; end <= num_nodes; ++end) {
    if (end == num_nodes || end - starts.back().row == kSparseBlockRows ||
        cursors[end + 1] - starts.back().edge > block_edges(num_nodes)) {
      starts.push_back({end, cursors[end]});
    }
  }

  const auto file = std::make_shared<const BlockFile>(layout, starts);
  const std::int64_t edges_that_fit = layout.room / 8 - num_nodes;
  for (auto first = starts.begin(); first->row < num_nodes;) {
    auto last = first + 1;
    while (last->row < num_nodes && last[1].edge - first->edge <= edges_that_fit) ++last;
    Tensor source = Tensor::empty({{last->edge - first->edge}, DType::kInt32});
    Tensor weight = Tensor::empty({source.shape()});
    auto* const sources = source.mutable_data<NodeId>();
    auto* const weights = weight.mutable_data<float>();
    for_each_edge([&](NodeId column, std::int64_t row, float value) {
      if (column < first->row || column >= last->row) return;
      const std::int64_t edge = cursors[column]++ - first->edge;
      sources[edge] = static_cast<NodeId>(row);
      weights[edge] = value;
    });
    for (auto block = first; block != last; ++block) {
      std::vector<std::int64_t> offsets{0};
      for (std::int64_t row = block->row; row < block[1].row; ++row) {
        offsets.push_back(cursors[row] - block->edge);
      }
      const auto part = [&](const Tensor& all) {
        return all.narrow(0, block->edge - first->edge, offsets.back());
      };
      file->write(block->row,
                  weighted_graph(num_nodes, Tensor::of(offsets), part(source), part(weight)));
    }
    first = last;
    source = weight = Tensor();
    release_cached_memory();
  }
  return BlockFile::matrix(file);
}

}  // namespace nearhop
