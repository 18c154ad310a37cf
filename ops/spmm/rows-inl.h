// Internal, compiled once per SIMD target: takes SpMM's reduced rows to the output. The pieces of a
// hub wait in scratch memory, and are merged in order once all of them are there.
#if defined(NEARHOP_OPS_SPMM_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_ROWS_INL_H
#undef NEARHOP_OPS_SPMM_ROWS_INL_H
#else
#define NEARHOP_OPS_SPMM_ROWS_INL_H
#endif

#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/traversal.h>
#include <nearhop/ops/epilogue/finish-inl.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/spmm/kernels.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <class Acc>
class RowWriter {
 public:
  /// What the inner loop needs to write a row itself, small enough to copy into registers.
  struct Direct {
    /// Turns a sum into a mean, and a negated maximum into a minimum.
    Acc row_scale(std::int64_t degree) const {
      if (!is_scaled || degree == 0) return 1;
      return sign < 0 ? sign : 1 / static_cast<Acc>(degree);
    }
    Acc row_scale(Segment last) const {
      return row_scale(last.resumes != 0 ? offsets[last.target + 1] - offsets[last.target]
                                         : last.length);
    }

    MutableMatrixRef out;
    MatrixRef addend;  // only to prefetch
    const std::int64_t* offsets;
    const Acc* column_factors;  // of int8 rows
    Acc sign;
    bool is_scaled;
  };

  RowWriter(const Context& context, const SpmmArgs& args, const Traversal& traversal,
            const Acc* column_factors = nullptr)
      : args_(args),
        out_dtype_(args.out_dtype.value_or(args.dtype)),
        out_bytes_(static_cast<std::int64_t>(size_of(out_dtype_))),
        direct_{args.out,
                args.epilogue.worth_prefetching(),
                CsrView(*args.structure).offsets,
                column_factors,
                static_cast<Acc>(args.reduce == Reduce::kMin ? -1 : 1),
                args.reduce == Reduce::kMin || args.reduce == Reduce::kMean},
        finish_(args.epilogue, out_dtype_, args.out, args.structure->num_dst(), args.width),
        pieces_(context.scratch<Acc>(traversal.num_pieces * args.width)),
        piece_winners_(context.scratch<std::int32_t>(keeps_winners() ? pieces_.size() : 0)) {}

  /// Whether a loop that has rows of that type may put them straight into the output.
  bool is_direct(DType dtype) const {
    return dtype == out_dtype_ && args_.epilogue.changes_nothing();
  }
  bool streams(std::int64_t col, std::int64_t cols) const { return finish_.streams(col, cols); }
  const Direct& direct() const { return direct_; }

  void prefetch_addend(std::int64_t row, std::int64_t col, std::int64_t cols) const {
    const auto* const first = static_cast<const std::byte*>(direct_.addend.data);
    prefetch_row(first + (row * direct_.addend.ld + col) * out_bytes_, cols * out_bytes_);
  }

  /// Applies the epilogue to finished, scaled rows.
  void write(const Patch& patch, const Acc* values, std::int64_t ld) const {
    finish_(patch, values, ld);
  }

  Acc* piece_of(Segment last) const { return &pieces_[~last.target * args_.width]; }

  std::int32_t* winners_of(Segment whole) const {
    return whole.target >= 0 ? args_.winner.row<std::int32_t>(whole.target)
                             : &piece_winners_[~whole.target * args_.width];
  }

  void merge_hubs(const Traversal& traversal) const {
    parallel_each(std::ssize(traversal.hubs), 8 * args_.width,
                  [&](std::int64_t hub) { merge(traversal.hubs[hub]); });
  }

 private:
  void merge(const Hub& hub) const {
    const std::int64_t width = args_.width;
    const std::int64_t degree = direct_.offsets[hub.dst + 1] - direct_.offsets[hub.dst];
    Acc* const total = &pieces_[hub.first_piece * width];
    if (!is_sum(args_.reduce)) {
      merge_extremes(hub, degree, total);
    } else {
      for (std::int64_t piece = 1; piece < hub.num_pieces; ++piece) {
        for (std::int64_t j = 0; j < width; ++j) total[j] += total[piece * width + j];
      }
    }
    const Acc scale = direct_.row_scale(degree);
    for (std::int64_t j = 0; j < width; ++j) total[j] *= scale;
    if (direct_.column_factors != nullptr) {
      for (std::int64_t j = 0; j < width; ++j) total[j] *= direct_.column_factors[j];
    }
    finish_({hub.dst, 0, 1, width}, total, 0);
    hwy::FlushStream();
  }

  bool keeps_winners() const { return args_.winner.data != nullptr; }

  void merge_extremes(const Hub& hub, std::int64_t degree, Acc* best) const {
    require(!keeps_winners() || degree <= kMaxNodes, "spmm",
            "max and min have no gradient at node {}: it has {} edges, and the limit is {}",
            hub.dst, degree, kMaxNodes);
    const std::int64_t width = args_.width;
    for (std::int64_t j = 0; j < width; ++j) {
      std::int64_t winner = 0;
      for (std::int64_t piece = 1; piece < hub.num_pieces && !std::isnan(best[j]); ++piece) {
        if (best[piece * width + j] <= best[j]) continue;
        best[j] = best[piece * width + j];
        winner = piece;
      }
      if (!keeps_winners()) continue;
      args_.winner.row<std::int32_t>(hub.dst)[j] = static_cast<std::int32_t>(
          winner * kMaxPieceEdges + piece_winners_[(hub.first_piece + winner) * width + j]);
    }
  }

  SpmmArgs args_;
  DType out_dtype_;
  std::int64_t out_bytes_;
  Direct direct_;
  Finisher<Acc> finish_;
  Buffer<Acc> pieces_;
  Buffer<std::int32_t> piece_winners_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
