// Dense products on the CPU, shaped for GNNs: one dimension is the node count, and the other two
// are small.
//
// The tall operands are read where they lie, and prefetched. When the node count is m (activations
// times weights), b is packed once. When it is k (the weights' gradient), k is cut into a fixed
// number of parts, which are added in order.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/matmul/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/matmul/tile-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

struct Range {
  std::int64_t begin;
  std::int64_t size;
};

// An axis, cut into equal blocks and a shorter last one.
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

template <class T>
class Product {
  using Acc = Accumulator<T>;
  static constexpr std::int64_t kVector = kLanes<Tag<T>>;
  static constexpr std::int64_t kMaxRows = 44 * kTileRows;
  static constexpr std::int64_t kMaxCols = 1024 / sizeof(Acc);
  static constexpr std::int64_t kMaxParts = 64;

 public:
  Product(const Context& context, const MatmulArgs& args)
      : context_(context),
        args_(args),
        finish_(args.epilogue, args.out, args.m, args.n),
        rows_(Axis::even(args.m, kMaxRows, kTileRows)),
        cols_(Axis::even(args.n, kMaxCols, kVector)),
        depths_(Axis::even(args.k, args.trans_a ? 128 : 384, 1)) {
    // The parts depend on the shape alone, because they decide the order of additions.
    const std::int64_t parts = std::min(args.k / 512, kMaxParts / (rows_.count() * cols_.count()));
    parts_ = Axis::even(depths_.count(), ceil_div(depths_.count(), std::max(parts, 1L)), 1);
    if (parts_.count() > 1) {
      partial_sums_ = context.scratch<Acc>(parts_.count() * args.m * args.n);
      return;
    }
    constexpr std::int64_t kMaxPackedElements = 1 << 24;
    if (args.k * args.n > kMaxPackedElements) return;
    const std::int64_t worth_a_task = ceil_div(1 << 19, cols_.block * std::max(args.k, 1L));
    const std::int64_t balanced = ceil_div(args.m * cols_.count(), 4L * num_threads());
    rows_ = Axis::even(args.m, std::max(worth_a_task, std::min(balanced, kMaxRows)), kTileRows);
    if (rows_.count() > 1) pack_all_of_b();
  }

  void run() const {
    const auto worker = [&](TaskQueue& queue) {
      const bool one_pass = parts_.block == 1;
      const Scratch scratch{
          context_.scratch<Acc>(all_of_b_.size() == 0 ? b_block_size() : 0),
          context_.scratch<Acc>((one_pass ? kTileRows : rows_.block) * cols_.block)};
      while (const auto task = queue.next()) {
        const std::int64_t outer = *task / rows_.count();
        run_task(rows_[*task % rows_.count()], outer % cols_.count(), outer / cols_.count(),
                 scratch);
      }
      hwy::FlushStream();
    };
    // Writing a result takes as long as some tens of multiply-adds.
    const std::int64_t work = args_.m * round_up(args_.n, kVector) / kVector * (args_.k + 32);
    run_workers(parts_.count() * cols_.count() * rows_.count(), worker, work / (1 << 18));
    if (parts_.count() > 1) add_parts();
  }

 private:
  struct Scratch {
    Buffer<Acc> b;
    Buffer<Acc> c;
  };

  struct BlockOfB {
    const Acc* first;
    std::int64_t ld = 0;  // 0 if it is packed
  };

  std::int64_t b_block_size() const { return depths_.block * cols_.block; }
  static Axis panels_of(Range cols) {
    return Axis::even(cols.size, kTileVectors * kVector, kVector);
  }

  // Panel by panel, each padded with zeros to whole vectors.
  void pack_b(Range depth, Range cols, Acc* packed) const {
    const Tag<T> d;
    const Axis panels = panels_of(cols);
    for (std::int64_t p = 0; p < panels.count(); ++p) {
      const Range panel = panels[p];
      const std::int64_t ld = round_up(panel.size, kVector);
      const std::int64_t col = cols.begin + panel.begin;
      Acc* const out = packed + panel.begin * depth.size;
      for (std::int64_t k = 0; k < depth.size; ++k) {
        if (args_.trans_b) {
          hn::Store(hn::Zero(d), d, out + (k + 1) * ld - kVector);
          const T* const column = args_.b.row<T>(col) + depth.begin + k;
          for (std::int64_t j = 0; j < panel.size; ++j) out[k * ld + j] = column[j * args_.b.ld];
          continue;
        }
        const T* const row = args_.b.row<T>(depth.begin + k) + col;
        for (std::int64_t j = 0; j < panel.size; j += kVector) {
          hn::Store(load(d, row + j, panel.size - j), d, out + k * ld + j);
        }
      }
    }
  }

  void pack_all_of_b() {
    const std::int64_t blocks = cols_.count() * depths_.count();
    all_of_b_ = context_.scratch<Acc>(blocks * b_block_size());
    parallel_each(blocks, b_block_size(), [&](std::int64_t block) {
      pack_b(depths_[block % depths_.count()], cols_[block / depths_.count()],
             &all_of_b_[block * b_block_size()]);
    });
  }

  TileRows<T> block_of_a(Range rows, Range depth) const {
    if (args_.trans_a) return {args_.a.row<T>(depth.begin) + rows.begin, rows.size, 1, args_.a.ld};
    return {args_.a.row<T>(rows.begin) + depth.begin, rows.size, args_.a.ld, 1};
  }

  BlockOfB block_of_b(std::int64_t col_block, std::int64_t step, Acc* spare) const {
    const Range cols = cols_[col_block];
    const Range depth = depths_[step];
    if (all_of_b_.size() > 0)
      return {&all_of_b_[(col_block * depths_.count() + step) * b_block_size()]};
    if constexpr (std::is_same_v<T, Acc>) {
      // A block that only this task reads does not repay packing, unless it needs the padding.
      if (!args_.trans_b && cols.size % kVector == 0) {
        return {args_.b.row<T>(depth.begin) + cols.begin, args_.b.ld};
      }
    }
    pack_b(depth, cols, spare);
    return {spare};
  }

  void run_task(Range rows, std::int64_t col_block, std::int64_t part,
                const Scratch& scratch) const {
    const Range cols = cols_[col_block];
    const Range steps = parts_[part];
    const Axis panels = panels_of(cols);
    for (std::int64_t step = steps.begin; step < steps.begin + steps.size; ++step) {
      const Range depth = depths_[step];
      const bool is_last = step + 1 == steps.begin + steps.size;
      const TileRows<T> a = block_of_a(rows, depth);
      const BlockOfB b = block_of_b(col_block, step, scratch.b.data());
      Lookahead lookahead;
      if (args_.trans_a && !is_last) lookahead = toward_block(rows, cols, depths_[step + 1]);

      for (std::int64_t i = 0; i < rows.size; i += kTileRows) {
        const Patch band{rows.begin + i, cols.begin,
                         std::min<std::int64_t>(kTileRows, rows.size - i), cols.size};
        if (!args_.trans_a) lookahead = toward_next_band(band, depth);
        for (std::int64_t p = 0; p < panels.count(); ++p) {
          const Range panel = panels[p];
          const std::int64_t vectors = ceil_div(panel.size, kVector);
          Acc* const c =
              &scratch.c[(parts_.block == 1 ? 0 : i) * cols_.block + panel.begin * kTileRows];
          const TileRows<T> tile{a.first + i * a.row_step, band.rows, a.row_step, a.k_step};
          with_constant<kTileVectors>(vectors, [&]<int kVectors>() {
            multiply_tile<kVectors>(tile, b.first + panel.begin * (b.ld > 0 ? 1 : depth.size),
                                    b.ld > 0 ? b.ld : vectors * kVector, depth.size, c,
                                    step > steps.begin, lookahead);
          });
          if (is_last) {
            write({band.row, cols.begin + panel.begin, band.rows, panel.size}, part, c,
                  vectors * kVector);
          }
        }
      }
    }
  }

  Lookahead toward_block(Range rows, Range cols, Range depth) const {
    Lookahead lookahead;
    lookahead.add(args_.a.row<T>(depth.begin) + rows.begin, depth.size, rows.size, args_.a.ld);
    if (!args_.trans_b) {
      lookahead.add(args_.b.row<T>(depth.begin) + cols.begin, depth.size, cols.size, args_.b.ld);
    }
    lookahead.spread_over(ceil_div(rows.size, kTileRows) * panels_of(cols).count(), depths_.block);
    return lookahead;
  }

  Lookahead toward_next_band(Patch band, Range depth) const {
    Lookahead lookahead;
    const std::int64_t row = band.row + band.rows;
    const std::int64_t count = std::min<std::int64_t>(kTileRows, args_.m - row);
    if (count == 0) return lookahead;
    lookahead.add(args_.a.row<T>(row) + depth.begin, count, depth.size, args_.a.ld);
    if (const MatrixRef addend = args_.epilogue.addend; args_.epilogue.beta != 0) {
      lookahead.add(addend.row<T>(row) + band.col, count, band.cols, addend.ld);
    }
    lookahead.spread_over(panels_of({band.col, band.cols}).count(), depth.size);
    return lookahead;
  }

  void write(const Patch& patch, std::int64_t part, const Acc* tile, std::int64_t ld) const {
    if (parts_.count() == 1) return finish_(patch, tile, ld);
    for (std::int64_t i = 0; i < patch.rows; ++i) {
      std::copy_n(tile + i * ld, patch.cols,
                  &partial_sums_[(part * args_.m + patch.row + i) * args_.n + patch.col]);
    }
  }

  void add_parts() const {
    const std::int64_t n = args_.n;
    parallel_for(args_.m, grain_for(n * parts_.count()), [&](std::int64_t begin, std::int64_t end) {
      Acc* const total = &partial_sums_[begin * n];
      for (std::int64_t part = 1; part < parts_.count(); ++part) {
        const Acc* const term = total + part * args_.m * n;
        for (std::int64_t j = 0; j < (end - begin) * n; ++j) total[j] += term[j];
      }
      finish_({begin, 0, end - begin, n}, total, n);
      hwy::FlushStream();
    });
  }

  Context context_;
  MatmulArgs args_;
  Finisher<T> finish_;
  Axis rows_;
  Axis cols_;
  Axis depths_;
  Axis parts_{};  // runs of depth blocks
  Buffer<Acc> all_of_b_;
  Buffer<Acc> partial_sums_;
};

}  // namespace

void matmul_kernel(const Context& context, const MatmulArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() { Product<T>(context, args).run(); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(matmul_kernel);

void matmul(const Context& context, const MatmulArgs& args) {
  if (args.m > 0 && args.n > 0) HWY_DYNAMIC_DISPATCH(matmul_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
