// Internal: takes a graph's edges through the CPU's threads, a cache-sized batch at a time.
//
// A kernel is then a few steps over each batch (dot products, a softmax, a weighted sum), with
// what passes between them in scratch rows that never leave the cache. A batch holds whole rows of
// the graph, and whole pieces of its hubs.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/graph.h>
#include <nearhop/graph/traversal.h>
#include <nearhop/ops/rows/kernels.h>

#include <functional>
#include <optional>

namespace nearhop::cpu {

class EdgeBatch;

struct WalkOptions {
  DType dtype;  // as the rows are stored
  /// The widest rows that the kernel reads or writes for an edge.
  std::int64_t width;
  /// Whether those are gathered by source, so that the row schedule can help.
  bool gathers = true;
  /// If the kernel passes over those just once: the columns of scratch rows that it does return to.
  /// A batch is as many edges as leaves those in cache.
  std::optional<std::int64_t> scratch_width{};
};

class EdgeWalk {
 public:
  /// Runs on each thread: sets up its scratch rows, and then works while batch.next() holds.
  using Worker = std::function<void(EdgeBatch& batch)>;

  EdgeWalk(const Context& context, Graph graph, const WalkOptions& options);

  void run(const Worker& worker) const;
  /// Visits only the pieces of hubs, one in each batch.
  void run_on_pieces(const Worker& worker) const;

  const Context& context() const { return context_; }
  const Graph& graph() const { return graph_; }
  const Traversal& traversal() const { return traversal_; }
  /// That of the scratch rows.
  DType dtype() const { return accumulator_of(options_.dtype); }

 private:
  friend class EdgeBatch;

  std::int64_t threads_for(std::int64_t edges) const;

  Context context_;
  Graph graph_;
  WalkOptions options_;
  const Traversal& traversal_;
};

class EdgeBatch {
 public:
  /// Moves on to the next batch, if there is one.
  bool next();

  std::int64_t size() const { return size_; }
  std::span<const Segment> segments() const { return segments_; }
  /// The source of each edge. sources_beyond() more can be read past the last.
  const NodeId* sources() const { return src_; }
  std::int64_t sources_beyond() const { return src_end_ - src_ - size_; }
  /// 0, 1, 2... for each edge.
  const NodeId* counting();

  /// For each edge, the row of a whole matrix that belongs to its source, to its destination, to
  /// its number in the graph's edge order, or to its position in CSR order. A 16-bit row of a
  /// destination is widened, once for all its edges.
  Rows at_src(const Rows& whole);
  Rows at_dst(const Rows& whole);
  template <class Void>
  BasicRows<Void> at_edge(const BasicRows<Void>& whole) {
    if (!walk_.graph_.edge_order().defined()) return at_position(whole);
    return listed(whole, edge_index(), walk_.graph_.num_edges());
  }
  template <class Void>
  BasicRows<Void> at_position(const BasicRows<Void>& whole) {
    if (is_in_csr_order()) return whole.from(segments_.front().first_edge);
    return listed(whole, position_index(), walk_.graph_.num_edges());
  }
  /// As at_edge(), where the row of the edge numbered i is order[i]. `order` may be undefined.
  Rows at_edge(const Rows& whole, const Tensor& order);
  /// For a matrix whose rows are in the order of the walk's visits, or else with the row of visit i
  /// at order[i]. Not for run_on_pieces().
  MutableRows at_visit(const MutableRows& whole) const { return whole.from(first_visit()); }
  Rows at_visit(const Rows& whole, const Tensor& order);
  bool is_at_src(const Rows& rows) const {
    return rows.index != nullptr && rows.index == src_index_.rows;
  }

  /// A row for each edge of any batch, without gaps. A vector can be read or written past the end.
  MutableRows scratch(std::int64_t cols);

  /// A copy in scratch rows, which lasts until the next such call.
  Rows widened(const Rows& rows) { return copy(scratch_for({}, rows.cols), rows); }

  /// The kernels of ops/rows, over this batch's edges. Each returns `out`.
  Rows combine(const MutableRows& out, Combine op, const Rows& a, const Rows& b = {},
               double negative_slope = 0) const;
  /// As cpu::combine(), where `a` and `b` are the whole matrices of the edges' two ends.
  Rows combine_ends(CombineArgs args, bool a_is_at_src);
  Rows copy(const MutableRows& out, const Rows& a) const { return combine(out, Combine::kCopy, a); }
  Rows dots(const MutableRows& out, const Rows& a, const Rows& b, double scale = 1) const;
  void scale(const MutableRows& rows, double factor) const;

 private:
  friend class EdgeWalk;

  // Filled when a batch first needs it.
  struct Index {
    std::int64_t* rows = nullptr;
    bool is_current = false;
  };

  // Scratch rows that are made when first needed.
  struct Kept {
    MatrixRef owner;
    MutableRows rows;
  };

  /// A task of the queue is `tasks_per_run` of the traversal's, or one piece if that is 0.
  EdgeBatch(const EdgeWalk& walk, TaskQueue& queue, std::int64_t tasks_per_run);

  /// For a matrix of `num_rows`. Prefetching only slows the reading of one that stays in cache.
  template <class Void>
  BasicRows<Void> listed(const BasicRows<Void>& whole, const std::int64_t* index,
                         std::int64_t num_rows) const {
    BasicRows<Void> rows = whole.listed(index);
    rows.is_scattered = outgrows_core(whole, num_rows);
    return rows;
  }
  static bool outgrows_core(const Rows& whole, std::int64_t num_rows);

  bool is_in_csr_order() const { return walk_.traversal_.in_csr_order || tasks_per_run_ == 0; }
  std::int64_t first_visit() const { return src_ - walk_.traversal_.src.data<NodeId>(); }
  void start_run(std::int64_t run);
  template <class Fill>
  const std::int64_t* filled(Index& index, const Fill& fill);
  const std::int64_t* position_index();
  const std::int64_t* edge_index();
  Rows widened_at_dst(const Rows& whole);
  MutableRows scratch_for(MatrixRef owner, std::int64_t cols);
  void* allocate(std::int64_t bytes_per_edge);

  const EdgeWalk& walk_;
  TaskQueue& queue_;
  std::int64_t tasks_per_run_;
  std::int64_t target_size_;
  std::int64_t capacity_;

  Segment piece_{};
  std::span<const Segment> rest_of_run_;
  std::span<const Segment> segments_;
  std::int64_t size_ = 0;
  const NodeId* src_ = nullptr;
  const NodeId* src_end_ = nullptr;

  Index src_index_;
  Index dst_index_;
  Index segment_dst_index_;
  Index segment_index_;
  Index position_index_;
  Index edge_index_;
  Index reordered_index_;
  Index visit_index_;
  NodeId* counting_ = nullptr;
  std::vector<Kept> kept_;
  std::vector<Buffer<std::byte>> buffers_;
};

}  // namespace nearhop::cpu
