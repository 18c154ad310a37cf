// Internal, compiled once per SIMD target: products of a tall matrix whose rows are so short that
// a vector holds several. The tiles of dense-inl.h would leave most of their lanes empty.
#if defined(NEARHOP_OPS_MATMUL_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_NARROW_INL_H
#undef NEARHOP_OPS_MATMUL_NARROW_INL_H
#else
#define NEARHOP_OPS_MATMUL_NARROW_INL_H
#endif

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/matmul/block.h>
#include <nearhop/ops/matmul/kernels.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Each lane stands for a row of `a` and a column of the result.
class NarrowProduct {
  using D = Tag<float>;
  static constexpr std::int64_t kVector = kLanes<D>;
  static constexpr std::int64_t kMaxCols = std::max<std::int64_t>(kVector / 2, 1);
  static constexpr std::int64_t kChunkValues = 2048;

 public:
  static bool suits(const MatmulArgs& args) {
    const std::int64_t a_cols = args.trans_a ? args.m : args.k;
    return kVector > 1 && args.dtype == DType::kFloat32 && args.k > 0 &&
           std::max(a_cols, args.n) <= kMaxCols && !(args.trans_a && args.trans_b);
  }

  NarrowProduct(const Context& context, const MatmulArgs& args)
      : context_(context),
        args_(args),
        finish_(args.epilogue, args.out_dtype.value_or(args.dtype), args.out, args.m, args.n),
        a_cols_(args.trans_a ? args.m : args.k),
        step_(kVector / std::max(a_cols_, args.n)),
        chunk_(kChunkValues / kVector * step_) {
    for (std::int64_t row = 0; row < step_; ++row) {
      for (std::int64_t j = 0; j < a_cols_; ++j)
        std::fill_n(&picks_[j * kVector + row * args.n], args.n, row * a_cols_ + j);
    }
  }

  void run() const { args_.trans_a ? sum_outer_products() : transform_rows(); }

 private:
  using Chunk = std::array<float, kChunkValues + kVector>;

  /// These rows without gaps, so that the order of additions does not depend on their spacing.
  static const float* joined(MatrixRef x, Range rows, std::int64_t cols, Chunk& spare) {
    if (x.ld == cols) return x.row<float>(rows.begin);
    for (std::int64_t i = 0; i < rows.size; ++i)
      std::copy_n(x.row<float>(rows.begin + i), cols, &spare[i * cols]);
    return spare.data();
  }

  /// In each lane, column j of its row.
  HWY_INLINE hn::Vec<D> column(hn::Vec<D> rows, std::int64_t j) const {
    return hn::TableLookupLanes(rows, hn::SetTableIndices(D(), &picks_[j * kVector]));
  }

  // It adds in the order of the dense loop, and so gives the same bits.
  HWY_NOINLINE void transform_chunk(Range rows, const float* weights) const {
    const D d;
    Chunk spare;
    Chunk sums;
    const std::int64_t k = a_cols_;
    const std::int64_t n = args_.n;
    const std::int64_t step = step_;
    const float* const a = joined(args_.a, rows, k, spare);
    for (std::int64_t i = 0; i < rows.size; i += step) {
      const auto values = load(d, a + i * k, (rows.size - i) * k);
      auto sum = hn::Zero(d);
      for (std::int64_t j = 0; j < k; ++j)
        sum = hn::MulAdd(column(values, j), load(d, weights + j * kVector), sum);
      store(d, sum, &sums[i * n]);
    }
    finish_({rows.begin, 0, rows.size, n}, sums.data(), n);
  }

  void transform_rows() const {
    std::array<float, kMaxCols * kVector> weights{};
    for (std::int64_t j = 0; j < args_.k; ++j) {
      for (std::int64_t col = 0; col < args_.n; ++col) {
        const float weight =
            args_.trans_b ? args_.b.row<float>(col)[j] : args_.b.row<float>(j)[col];
        for (std::int64_t row = 0; row < step_; ++row)
          weights[j * kVector + row * args_.n + col] = weight;
      }
    }
    parallel_for(args_.m, rows_per_task(), [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += chunk_)
        transform_chunk({begin, std::min(chunk_, end - begin)}, weights.data());
    });
  }

  // `lanes` has a vector for each row of the result.
  HWY_NOINLINE void add_chunk(Range rows, float* lanes) const {
    const D d;
    Chunk spare_a;
    Chunk spare_b;
    const std::int64_t m = a_cols_;
    const std::int64_t n = args_.n;
    const std::int64_t step = step_;
    const float* const a = joined(args_.a, rows, m, spare_a);
    const float* const b = joined(args_.b, rows, n, spare_b);
    for (std::int64_t j = 0; j < m; ++j) {
      const auto added = [&](std::int64_t i, hn::Vec<D> sum) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        const std::int64_t left = rows.size - i;
        return hn::MulAdd(column(load(d, a + i * m, left * m), j), load(d, b + i * n, left * n),
                          sum);
      };
      auto even = hn::Zero(d);
      auto odd = hn::Zero(d);
      for (std::int64_t i = 0; i < rows.size; i += 2 * step) {
        even = added(i, even);
        if (i + step < rows.size) odd = added(i + step, odd);
      }
      store(d, hn::Add(load(d, lanes + j * kVector), hn::Add(even, odd)), lanes + j * kVector);
    }
  }

  void sum_outer_products() const {
    const std::int64_t each = args_.m * kVector;
    const std::int64_t block = rows_per_task();
    const auto parts = context_.scratch<float>(ceil_div(args_.k, block) * each);
    std::ranges::fill(parts, 0);
    parallel_for(args_.k, block, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; row += chunk_)
        add_chunk({row, std::min(chunk_, end - row)}, &parts[begin / block * each]);
    });
    std::array<float, kMaxCols * kMaxCols> total{};
    for (std::int64_t vector = 0; vector * kVector < parts.size(); ++vector) {
      float* const out = &total[vector % args_.m * args_.n];
      for (std::int64_t row = 0; row < step_; ++row) {
        for (std::int64_t col = 0; col < args_.n; ++col)
          out[col] += parts[vector * kVector + row * args_.n + col];
      }
    }
    finish_({0, 0, args_.m, args_.n}, total.data(), args_.n);
  }

  std::int64_t rows_per_task() const { return round_up(grain_for(a_cols_ * args_.n), chunk_); }

  const Context& context_;
  const MatmulArgs& args_;
  Finisher<float> finish_;
  std::int64_t a_cols_;
  std::int64_t step_;   // the rows in a vector
  std::int64_t chunk_;  // those in a Chunk
  std::array<std::int32_t, kMaxCols * kVector> picks_{};
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
