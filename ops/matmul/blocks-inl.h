// Internal, compiled once per SIMD target: cuts a product into tasks and cache-sized blocks.
//
// In a GNN one dimension is the node count, and the other two are small. When it is m (activations
// times weights), b is packed once. When it is k (the weights' gradient), k is cut into a fixed
// number of parts, which are added in order. T is the type of the sums, whatever the operands' is.
#if defined(NEARHOP_OPS_MATMUL_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_BLOCKS_INL_H
#undef NEARHOP_OPS_MATMUL_BLOCKS_INL_H
#else
#define NEARHOP_OPS_MATMUL_BLOCKS_INL_H
#endif

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/matmul/lookahead.h>
#include <nearhop/ops/matmul/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// An axis, cut into equal blocks and a shorter last one.
struct Axis {
  static Axis even(std::int64_t size, std::int64_t most, std::int64_t multiple) {
    const std::int64_t blocks = std::max(ceil_div(size, most), 1L);
    return {size, round_up(std::max(ceil_div(size, blocks), 1L), multiple)};
  }

  std::int64_t count() const { return std::max(ceil_div(size, block), 1L); }
  Range operator[](std::int64_t index) const {
    return {index * block, std::min(block, size - index * block)};
  }

  std::int64_t size;
  std::int64_t block;
};

/// What an inner loop asks of the blocks.
struct BlockShape {
  std::int64_t row_multiple;
  std::int64_t max_depth;
  std::int64_t panel_vectors;
  bool has_pairs = false;
};

/// Rows of op(a), in slots: (i, k) is at first[i * row_step + k * k_step].
template <class T>
struct RowsOfA {
  RowsOfA from(std::int64_t row) const { return {first + row * row_step, row_step, k_step}; }

  const T* first;
  std::int64_t row_step;
  std::int64_t k_step;
};

/// A block of the result, over one part of k.
template <class T>
struct Task {
  Range rows;
  Range cols;
  Range steps;  // of depth blocks
  std::int64_t col_block;
  std::int64_t part;
  T* spare_a;
  T* spare_b;
  T* c;  // room for the running sums of `rows` by `cols`, padded to whole tiles
};

template <class T>
class Blocks {
  static constexpr std::int64_t kVector = kLanes<Tag<T>>;
  static constexpr std::int64_t kMaxCols = 1024 / sizeof(T);
  static constexpr std::int64_t kMaxParts = 64;

 public:
  static constexpr std::int64_t kMaxRows = 264;

  Blocks(const Context& context, const MatmulArgs& args, BlockShape shape)
      : context_(context),
        args_(args),
        finish_(args.epilogue, out_dtype(), args.out, args.m, args.n),
        has_pairs_(shape.has_pairs),
        panel_cols_(shape.panel_vectors * kVector),
        rows_(Axis::even(args.m, kMaxRows, shape.row_multiple)),
        cols_(Axis::even(args.n, kMaxCols, kVector)),
        depths_(Axis::even(args.k, shape.max_depth, has_pairs_ ? 2 : 1)) {
    // The parts depend on the shape alone, because they decide the order of additions.
    const std::int64_t parts = std::min(args.k / 512, kMaxParts / (rows_.count() * cols_.count()));
    parts_ = Axis::even(depths_.count(), ceil_div(depths_.count(), std::max(parts, 1L)), 1);
    if (parts_.count() > 1) {
      partial_sums_ = context.scratch<T>(parts_.count() * args.m * args.n);
      return;
    }
    constexpr std::int64_t kMaxPackedElements = 1 << 24;
    if (args.k * args.n > kMaxPackedElements) return;
    const std::int64_t worth_a_task = ceil_div(1 << 19, cols_.block * std::max(args.k, 1L));
    const std::int64_t balanced = ceil_div(args.m * cols_.count(), 4 * threads_);
    rows_ = Axis::even(args.m, std::min(std::max(worth_a_task, balanced), kMaxRows),
                       shape.row_multiple);
    if (rows_.count() > 1) pack_all_of_b();
  }

  const MatmulArgs& args() const { return args_; }
  Range depth(std::int64_t step) const { return depths_[step]; }
  std::int64_t slots(std::int64_t depth) const { return has_pairs_ ? (depth + 1) / 2 : depth; }
  /// Whether the inner loops can read the operands where they lie.
  bool reads_in_place() const { return !is_half(args_.dtype); }
  Axis panels_of(Range cols) const { return Axis::even(cols.size, panel_cols_, kVector); }
  bool has_packed_b() const { return all_of_b_.size() > 0; }

  /// Calls run_step(task, step) for each step of each task. Tasks run in parallel.
  template <class RunStep>
  void run(const RunStep& run_step) const {
    const auto worker = [&](TaskQueue& queue) {
      const auto spare_a = context_.scratch<T>(
          reads_in_place() ? 0 : packed_a_ld(rows_.block) * packed_a_ld(depths_.block));
      const auto spare_b = context_.scratch<T>(has_packed_b() ? 0 : b_block_size());
      const auto c = context_.scratch<T>(rows_.block * cols_.block);
      while (const auto index = queue.next()) {
        const std::int64_t col_block = *index / rows_.count() % cols_.count();
        const std::int64_t part = *index / rows_.count() / cols_.count();
        const Task<T> task{rows_[*index % rows_.count()],
                           cols_[col_block],
                           parts_[part],
                           col_block,
                           part,
                           spare_a.data(),
                           spare_b.data(),
                           c.data()};
        for (std::int64_t i = 0; i < task.steps.size; ++i) run_step(task, task.steps.begin + i);
      }
      hwy::FlushStream();
    };
    // Writing a result takes as long as some tens of multiply-adds.
    const std::int64_t work = args_.m * round_up(args_.n, kVector) / kVector * (args_.k + 32);
    run_workers(parts_.count() * cols_.count() * rows_.count(), worker, work / (1 << 18));
    if (parts_.count() > 1) add_parts();
  }

  /// It holds until the task's next call.
  RowsOfA<T> rows_of_a(const Task<T>& task, Range rows, Range depth) const {
    const Block block = block_of_a(rows, depth);
    const T* first = task.spare_a;
    std::int64_t ld = packed_a_ld(block.cols.size);
    if (reads_in_place()) {
      first = block.first<T>();
      ld = args_.a.ld;
    } else {
      const Pairing along_k = args_.trans_a ? Pairing::kDown : Pairing::kAcross;
      pack(block, has_pairs_ ? along_k : Pairing::kNone, task.spare_a, ld);
    }
    return args_.trans_a ? RowsOfA<T>{first, 1, ld} : RowsOfA<T>{first, ld, 1};
  }

  Block block_of_a(Range rows, Range depth) const {
    return {args_.dtype, args_.a, args_.trans_a ? depth : rows, args_.trans_a ? rows : depth};
  }

  /// Panel after panel, each padded with zeros to whole vectors.
  const T* packed_b(const Task<T>& task, std::int64_t step) const {
    if (has_packed_b())
      return &all_of_b_[(task.col_block * depths_.count() + step) * b_block_size()];
    pack_b(depths_[step], task.cols, task.spare_b);
    return task.spare_b;
  }

  /// Toward the operands of the step after this one: after a task's last, of the task that this
  /// thread will probably take next.
  Lookahead toward_next_step(const Task<T>& task, std::int64_t step) const {
    Lookahead lookahead;
    if (step + 1 == task.steps.begin + task.steps.size) {
      if (const std::int64_t row = task.rows.begin + threads_ * rows_.block; row < args_.m) {
        lookahead.add(
            block_of_a({row, std::min(rows_.block, args_.m - row)}, depths_[task.steps.begin]));
      }
      return lookahead;
    }
    const Range next = depths_[step + 1];
    lookahead.add(block_of_a(task.rows, next));
    if (!has_packed_b() && !args_.trans_b) lookahead.add({args_.dtype, args_.b, next, task.cols});
    return lookahead;
  }

  void look_toward_epilogue(Range rows, Range cols, Lookahead& lookahead) const {
    const MatrixRef read = args_.epilogue.worth_prefetching();
    if (read.data == nullptr) return;
    lookahead.add({out_dtype(), read, rows, cols});
  }

  /// Takes the sums over a task's part of k.
  void write(const Patch& patch, std::int64_t part, const T* tile, std::int64_t ld) const {
    if (parts_.count() == 1) return finish_(patch, tile, ld);
    for (std::int64_t i = 0; i < patch.rows; ++i) {
      std::copy_n(tile + i * ld, patch.cols,
                  &partial_sums_[(part * args_.m + patch.row + i) * args_.n + patch.col]);
    }
  }

 private:
  DType out_dtype() const { return args_.out_dtype.value_or(args_.dtype); }
  std::int64_t b_block_size() const { return slots(depths_.block) * cols_.block; }
  // An odd number of cache lines, so that a column does not fall into a few of the cache's sets.
  static std::int64_t packed_a_ld(std::int64_t cols) {
    constexpr std::int64_t kLine = kCacheLine / sizeof(T);
    return (ceil_div(cols, kLine) / 2 * 2 + 1) * kLine;
  }

  void pack_b(Range depth, Range cols, T* packed) const {
    const Axis panels = panels_of(cols);
    for (std::int64_t p = 0; p < panels.count(); ++p) {
      const Range panel{cols.begin + panels[p].begin, panels[p].size};
      const std::int64_t ld = round_up(panel.size, kVector);
      T* const out = packed + panels[p].begin * slots(depth.size);
      if (args_.trans_b) {
        pack_transposed({args_.dtype, args_.b, panel, depth}, has_pairs_, out, ld);
      } else {
        pack({args_.dtype, args_.b, depth, panel}, has_pairs_ ? Pairing::kDown : Pairing::kNone,
             out, ld);
      }
    }
  }

  void pack_all_of_b() {
    const std::int64_t blocks = cols_.count() * depths_.count();
    all_of_b_ = context_.scratch<T>(blocks * b_block_size());
    parallel_each(blocks, b_block_size(), [&](std::int64_t block) {
      pack_b(depths_[block % depths_.count()], cols_[block / depths_.count()],
             &all_of_b_[block * b_block_size()]);
    });
  }

  void add_parts() const {
    const std::int64_t n = args_.n;
    parallel_for(args_.m, grain_for(n * parts_.count()), [&](std::int64_t begin, std::int64_t end) {
      T* const total = &partial_sums_[begin * n];
      for (std::int64_t part = 1; part < parts_.count(); ++part) {
        const T* const term = total + part * args_.m * n;
        for (std::int64_t j = 0; j < (end - begin) * n; ++j) total[j] += term[j];
      }
      finish_({begin, 0, end - begin, n}, total, n);
      hwy::FlushStream();
    });
  }

  Context context_;
  MatmulArgs args_;
  Finisher<T> finish_;
  bool has_pairs_;
  std::int64_t panel_cols_;
  std::int64_t threads_ = num_threads();
  Axis rows_;
  Axis cols_;
  Axis depths_;
  Axis parts_{};  // runs of depth blocks
  Buffer<T> all_of_b_;
  Buffer<T> partial_sums_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
