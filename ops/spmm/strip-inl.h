// Internal, compiled once per SIMD target: SpMM's inner loop.
//
// A strip is as many columns as fit in registers. A row's result stays there while its edges pass,
// and the sources of later edges are prefetched, across the ends of rows. When the columns do not
// fill whole vectors the last vector overlaps the one before it, so no load is ever masked.
#if defined(NEARHOP_OPS_SPMM_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_STRIP_INL_H
#undef NEARHOP_OPS_SPMM_STRIP_INL_H
#else
#define NEARHOP_OPS_SPMM_STRIP_INL_H
#endif

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/spmm/reducers-inl.h>
#include <nearhop/ops/spmm/rows-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// The most vectors in a strip.
template <class Reducer>
inline constexpr int kStripVectors =
    Reducer::kKeepsWinner ? 4 : kVectorRegisters / (Reducer::kPerHead ? 4 : 2);

template <class T>
struct Strip {
  const T* x;  // the strip's first column of source 0
  std::int64_t ld;
  bool is_packed;  // each vector, the overlapping one too, has an aligned place of its own
  std::int64_t col;
  std::int64_t cols;
  Accumulator<T>* slots;
};

/// The segments of some tasks, and their edges.
template <class T>
struct Walk {
  const Segment* begin;
  const Segment* end;
  const NodeId* src;
  const T* weight;            // by CSR position; null for all ones
  bool in_csr_order;          // and so without source blocks
  std::int64_t edges_beyond;  // how far past its own end `src` may be read
  std::int64_t lines_ahead;   // how many cache lines of x to keep on their way
  MatrixRef head_weights{};   // a row for each edge of the walk, and a vector's room after them
  std::int64_t head_cols = 0;
};

/// kPlain promises whole rows that go straight to the output. With few columns, the tests for all
/// else that may become of a row would cost more than its edges.
template <class Reducer, int kVectors, bool kPlain = false, class D, class T>
HWY_NOINLINE void reduce_strip(D d, const Walk<T> walk, const Strip<T> strip,
                               const RowWriter<T>& writer) {
  using Acc = Accumulator<T>;
  constexpr std::int64_t kWidth = kVectors * kLanes<D>;
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  constexpr std::int64_t kLines = ceil_div(kWidth, kPerLine);
  constexpr std::int64_t kSegmentsAhead = 6;
  constexpr std::int64_t kMostEdgesAhead = 128;
  const bool straddles = 2 * kWidth > kPerLine && !has_aligned_rows(strip.x, strip.ld);
  const std::int64_t ahead = std::min(
      {walk.lines_ahead / (kLines + (straddles ? 1 : 0)), kMostEdgesAhead, walk.edges_beyond});

  const std::int64_t last_out = strip.cols - kLanes<D>;
  const std::int64_t last_in = strip.is_packed ? kWidth - kLanes<D> : last_out;
  const auto offset = [](int v, std::int64_t last) {
    return v + 1 < kVectors ? v * kLanes<D> : last;
  };
  const bool is_direct = kPlain || writer.has_no_epilogue();
  const bool streams = kLanes<D> == kLanes<Tag<T>> && writer.streams(strip.col, strip.cols);
  const typename RowWriter<T>::Direct direct = writer.direct();
  const bool looks_ahead =
      !walk.in_csr_order && (walk.weight != nullptr || direct.addend.data != nullptr);
  const auto prefetch_row = [&](const T* row) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    NEARHOP_UNROLL
    for (int line = 0; line < kLines; ++line) hwy::Prefetch(row + line * kPerLine);
    if (straddles) hwy::Prefetch(row + strip.cols - 1);
  };
  const auto put = [&](const hn::Vec<D>(&vectors)[kVectors], auto* to,
                       std::int64_t last) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) store(d, vectors[v], to + offset(v, last));
  };

  // Rows wait here for the epilogue, which is too long to inline and too costly to call for each.
  constexpr int kBatch = 64 / kVectors;
  HWY_ALIGN Acc batch[kBatch * kWidth];
  NodeId batch_rows[kBatch];
  int batched = 0;
  const auto write_batch = [&](int rows) HWY_ATTR {
    if (rows > 0) writer.write({0, strip.col, rows, strip.cols, batch_rows}, batch, kWidth);
  };

  HeadLanes<Reducer::kPerHead ? kVectors : 1, D> head_lanes;  // NOLINT(*const-correctness)
  if constexpr (Reducer::kPerHead) {
    head_lanes.set(walk.head_cols, [&](int v) { return strip.col + offset(v, last_out); });
  }

  const NodeId* src = walk.src;
  for (const Segment* next = walk.begin; next != walk.end; ++next) {
    const Segment segment = *next;
    // Out of CSR order, the hardware cannot foresee these reads either.
    if (!kPlain && looks_ahead && walk.end - next > kSegmentsAhead) {
      const Segment& later = next[kSegmentsAhead];
      if (walk.weight != nullptr) {
        const T* const first = walk.weight + later.first_edge;
        hwy::Prefetch(first);
        hwy::Prefetch(first + std::min<std::int64_t>(later.length, kPerLine));
      }
      if (direct.addend.data != nullptr && later.target >= 0 && later.suspends == 0) {
        prefetch_row(direct.addend.template row<T>(later.target) + strip.col);
      }
    }

    hn::Vec<D> result[kVectors];
    hn::Vec<D> winner[kVectors];  // as floats, which hold a position in a segment exactly
    Acc* const slot = strip.slots + segment.slot * kWidth;
    const auto initial = segment.length > 0 ? splat(d, Reducer::kIdentity) : hn::Zero(d);
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      result[v] = !kPlain && segment.resumes != 0 ? load(d, slot + v * kLanes<D>) : initial;
      winner[v] = hn::Zero(d);
    }

    const T* const weight = walk.weight != nullptr ? walk.weight + segment.first_edge : nullptr;
    for (std::int64_t i = 0; i < segment.length; ++i) {
      if (!kPlain || ahead > 0) prefetch_row(strip.x + src[i + ahead] * strip.ld);
      const auto factor = hn::Set(d, Reducer::factor(weight, i, direct.sign));
      const T* const row = strip.x + src[i] * strip.ld;
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
        auto message = load(d, row + offset(v, last_in));
        if constexpr (Reducer::kScaled) message = hn::Mul(message, factor);
        if constexpr (Reducer::kPerHead) {
          message = hn::Mul(message,
                            head_lanes(walk.head_weights.template row<T>(src - walk.src + i), v));
        }
        if constexpr (Reducer::kKeepsWinner) {
          const auto wins = Reducer::beats(message, result[v]);
          result[v] = hn::IfThenElse(wins, message, result[v]);
          winner[v] = hn::IfThenElse(wins, hn::Set(d, static_cast<Acc>(i)), winner[v]);
        } else {
          result[v] = Reducer::combine(d, result[v], message);
        }
      }
    }
    src += segment.length;

    if constexpr (Reducer::kKeepsWinner) {
      HWY_ALIGN Acc positions[kWidth];
      put(winner, positions, last_out);
      writer.write_winners(*next, strip.col, strip.cols, positions);
    }
    if (!kPlain && segment.suspends != 0) {
      put(result, slot, kWidth - kLanes<D>);
      continue;
    }
    if (segment.target < 0) {
      put(result, writer.piece_of(segment) + strip.col, last_out);
      continue;
    }
    if (!kPlain && direct.is_scaled) {
      const auto scale = hn::Set(d, direct.row_scale(segment));
      NEARHOP_UNROLL for (auto& vector : result) vector = hn::Mul(vector, scale);
    }
    T* const out = direct.out.template row<T>(segment.target) + strip.col;
    if (!is_direct) {
      put(result, batch + batched * kWidth, last_out);
      batch_rows[batched++] = segment.target;
      if (batched == kBatch) write_batch(std::exchange(batched, 0));
    } else if (streams) {
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) stream(d, result[v], out + v * kLanes<D>);
    } else {
      put(result, out, last_out);
    }
  }
  write_batch(batched);
}

/// Picks the loop for the strip's width. One narrower than a vector takes two shorter vectors.
template <class Reducer, class T, std::int64_t kMaxLanes = kLanes<Tag<T>>>
void reduce_any_strip(const Walk<T>& walk, const Strip<T>& strip, const RowWriter<T>& writer) {
  if constexpr (kMaxLanes > 1) {
    if (strip.cols < kMaxLanes) {
      return reduce_any_strip<Reducer, T, kMaxLanes / 2>(walk, strip, writer);
    }
  }
  if constexpr (kMaxLanes < kLanes<Tag<T>>) {
    constexpr int kVectors = kMaxLanes == 1 ? 1 : 2;
    const hn::CappedTag<Accumulator<T>, kMaxLanes> d;
    if (walk.in_csr_order && writer.has_no_epilogue() && !writer.direct().is_scaled) {
      reduce_strip<Reducer, kVectors, true>(d, walk, strip, writer);
    } else {
      reduce_strip<Reducer, kVectors>(d, walk, strip, writer);
    }
  } else {
    with_constant<kStripVectors<Reducer>>(ceil_div(strip.cols, kMaxLanes), [&]<int kVectors>() {
      reduce_strip<Reducer, kVectors>(Tag<T>(), walk, strip, writer);
    });
  }
}

/// Takes the walk through `tile`, which may have any width, in strips of about equal widths.
template <class Reducer, class T>
void reduce_strips(const Walk<T>& walk, const Strip<T>& tile, const RowWriter<T>& writer) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  std::int64_t most = kStripVectors<Reducer>;
  if (Reducer::kPerHead && tile.cols > kVector * walk.head_cols) {
    // So that a strip, wherever it starts, spans no more heads than one read of weights covers.
    most = std::clamp<std::int64_t>((kVector - 1) * walk.head_cols / kVector,
                                    HeadLanes<1, Tag<T>>::kMaxSeparate, most);
  }
  const std::int64_t vectors = ceil_div(tile.cols, kVector);
  const std::int64_t num_strips = ceil_div(vectors, most);
  for (std::int64_t strip = 0; strip < num_strips; ++strip) {
    const std::int64_t begin = vectors * strip / num_strips * kVector;
    const std::int64_t end = std::min(vectors * (strip + 1) / num_strips * kVector, tile.cols);
    reduce_any_strip<Reducer, T>(
        walk, {tile.x + begin, tile.ld, tile.is_packed, tile.col + begin, end - begin, tile.slots},
        writer);
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
