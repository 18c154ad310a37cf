// Internal, compiled once per SIMD target: SpMM's inner loop.
//
// A strip is as many columns as fit in registers. A row's result stays there while its edges pass,
// and the sources of later edges are prefetched, across the ends of rows. When the columns do not
// fill whole vectors the last step overlaps the one before it, so no load is ever masked.
#if defined(NEARHOP_OPS_SPMM_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_STRIP_INL_H
#undef NEARHOP_OPS_SPMM_STRIP_INL_H
#else
#define NEARHOP_OPS_SPMM_STRIP_INL_H
#endif

#include <nearhop/graph/traversal.h>
#include <nearhop/ops/spmm/pairs-inl.h>
#include <nearhop/ops/spmm/reducers-inl.h>
#include <nearhop/ops/spmm/rows-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// The vectors that the loop reads at a step.
template <class Reducer, class T>
inline constexpr int kStepVectors =
    std::is_same_v<T, std::int8_t> || (kIsHalf<T> && Reducer::kSums && !Reducer::kPerHead) ? 2 : 1;

template <class Acc>
struct Strip {
  const void* x;  // the strip's first column of source 0
  std::int64_t ld;
  bool is_packed;  // each vector, the overlapping one too, has an aligned place of its own
  std::int64_t col;
  std::int64_t cols;
  Acc* slots;
};

/// The segments of some tasks, and their edges.
template <class Acc>
struct Walk {
  const Segment* begin;
  const Segment* end;
  const NodeId* src;
  const Acc* weight;          // by CSR position; null for all ones
  bool in_csr_order;          // and so without source blocks
  std::int64_t edges_beyond;  // how far past its own end `src` may be read
  std::int64_t lines_ahead;   // how many cache lines of x to keep on their way
  MatrixRef head_weights{};   // a row for each edge of the walk, and a vector's room after them
  std::int64_t head_cols = 0;
};

/// T is the type of x. kPlain promises whole rows that go straight to the output. With few columns,
/// the tests for all else that may become of a row would cost more than its edges.
template <class Reducer, class T, int kVectors, bool kPlain = false, class D, class Acc>
HWY_NOINLINE void reduce_strip(D d, const Walk<Acc> walk, const Strip<Acc> strip,
                               const RowWriter<Acc>& writer) {
  constexpr int kStep = kStepVectors<Reducer, T>;
  // What the loop can write by itself.
  using Out = std::conditional_t<kIsHalf<T> && kStep == 2, T, Acc>;
  constexpr std::int64_t kWidth = kVectors * kLanes<D>;
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  constexpr std::int64_t kLines = ceil_div(kWidth, kPerLine);
  constexpr std::int64_t kSegmentsAhead = 6;
  constexpr std::int64_t kMostEdgesAhead = 128;
  const T* const x = static_cast<const T*>(strip.x);
  const bool straddles = 2 * kWidth > kPerLine && !has_aligned_rows(x, strip.ld);
  const std::int64_t ahead = std::min(
      {walk.lines_ahead / (kLines + (straddles ? 1 : 0)), kMostEdgesAhead, walk.edges_beyond});

  const std::int64_t last_out = strip.cols - kStep * kLanes<D>;
  const std::int64_t last_in = kStep == 1 && strip.is_packed ? kWidth - kLanes<D> : last_out;
  const auto offset = [](int v, std::int64_t last) {
    return v + kStep < kVectors ? v * kLanes<D> : last;
  };
  const bool is_direct = kPlain || writer.is_direct(dtype_of<Out>());
  const bool streams =
      kLanes<D> == kLanes<Tag<T>> && strip.cols == kWidth && writer.streams(strip.col, strip.cols);
  const typename RowWriter<Acc>::Direct direct = writer.direct();
  const bool has_addend = direct.addend.data != nullptr;
  const bool looks_ahead = walk.in_csr_order ? has_addend && strip.cols < direct.addend.ld
                                             : has_addend || walk.weight != nullptr;
  const NodeId* src = walk.src;
  // The row of the segment's edge i, after asking for that of a later edge.
  const auto row_of = [&](std::int64_t i) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    if (ahead > 0) {
      const T* const later = x + src[i + ahead] * strip.ld;
      NEARHOP_UNROLL
      for (int line = 0; line < kLines; ++line) hwy::Prefetch(later + line * kPerLine);
      if (straddles) hwy::Prefetch(later + strip.cols - 1);
    }
    return x + src[i] * strip.ld;
  };
  using Vectors = hn::Vec<D>[kVectors];
  const auto put = [&](const Vectors& vectors, Acc* to) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    NEARHOP_UNROLL for (int v = 0; v < kVectors; v += kStep) {
      if constexpr (kStep == 2) {
        store_pair<T>(d, vectors[v], vectors[v + 1], to + offset(v, last_out));
      } else {
        store(d, vectors[v], to + offset(v, last_out));
      }
    }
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

  for (const Segment* next = walk.begin; next != walk.end; ++next) {
    const Segment segment = *next;
    // Out of CSR order, or with gaps between the rows, the hardware cannot foresee these reads
    // either.
    if (!kPlain && looks_ahead && walk.end - next > kSegmentsAhead) {
      const Segment& later = next[kSegmentsAhead];
      if (walk.weight != nullptr) {
        const Acc* const first = walk.weight + later.first_edge;
        hwy::Prefetch(first);
        hwy::Prefetch(first + std::min<std::int64_t>(later.length, kCacheLine / sizeof(Acc)));
      }
      if (has_addend && later.target >= 0 && later.suspends == 0) {
        writer.prefetch_addend(later.target, strip.col, strip.cols);
      }
    }

    Vectors result;
    Vectors winner;  // as floats, which hold a position in a segment exactly
    Acc* const slot = strip.slots + segment.slot * kWidth;
    const auto initial = segment.length > 0 ? splat(d, Reducer::kIdentity) : hn::Zero(d);
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      result[v] = !kPlain && segment.resumes != 0 ? load(d, slot + v * kLanes<D>) : initial;
      winner[v] = splat(d, segment.length > 0 ? 0 : kNoWinner);
    }

    const Acc* const weight = walk.weight != nullptr ? walk.weight + segment.first_edge : nullptr;
    if constexpr (std::is_same_v<T, std::int8_t> && !Reducer::kScaled) {
      reduce_integer_pairs<Reducer>(d, result, segment.length, last_in, row_of, direct.sign);
    } else if constexpr (kStep == 2) {
      add_pairs<Reducer::kScaled>(d, result, segment.length, last_in, row_of, weight);
    } else {
      auto position = hn::Zero(d);
      for (std::int64_t i = 0; i < segment.length; ++i, position = hn::Add(position, splat(d, 1))) {
        const T* const row = row_of(i);
        const auto factor = hn::Set(d, Reducer::factor(weight, i, direct.sign));
        NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
          auto message = load(d, row + offset(v, last_in));
          if constexpr (Reducer::kScaled) message = hn::Mul(message, factor);
          if constexpr (Reducer::kPerHead) {
            message = hn::Mul(
                message, head_lanes(walk.head_weights.template row<Acc>(src - walk.src + i), v));
          }
          const auto before = result[v];
          result[v] = Reducer::combine(d, before, message);
          if constexpr (Reducer::kKeepsWinner) {
            winner[v] = hn::IfThenElse(same_bits(d, result[v], before), winner[v], position);
          }
        }
      }
    }
    src += segment.length;

    if constexpr (Reducer::kKeepsWinner) {
      std::int32_t* const positions = writer.winners_of(segment) + strip.col;
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
        store_as_int32(d, winner[v], positions + offset(v, last_out));
      }
    }
    if (!kPlain && segment.suspends != 0) {
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) store(d, result[v], slot + v * kLanes<D>);
      continue;
    }
    if (segment.target < 0) {
      put(result, writer.piece_of(segment) + strip.col);
      continue;
    }
    if (direct.is_scaled) {
      const auto scale =
          hn::Set(d, kPlain ? direct.row_scale(segment.length) : direct.row_scale(segment));
      NEARHOP_UNROLL for (auto& vector : result) vector = hn::Mul(vector, scale);
    }
    if constexpr (std::is_same_v<T, std::int8_t>) {
      if (direct.column_factors != nullptr && (segment.length > 0 || segment.resumes != 0)) {
        NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
          const std::int64_t col = strip.col + offset(v - v % 2, last_out) + v % 2 * kLanes<D>;
          result[v] = hn::Mul(result[v], load(d, direct.column_factors + col));
        }
      }
    }
    if (!is_direct) {
      put(result, batch + batched * kWidth);
      batch_rows[batched++] = segment.target;
      if (batched == kBatch) write_batch(std::exchange(batched, 0));
      continue;
    }
    Out* const out = direct.out.template row<Out>(segment.target) + strip.col;
    if constexpr (kIsHalf<Out>) {
      NEARHOP_UNROLL for (int v = 0; v < kVectors; v += 2) {
        round_pair(d, result[v], result[v + 1], out + offset(v, last_out), streams);
      }
    } else if (streams) {
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) stream(d, result[v], out + v * kLanes<D>);
    } else {
      put(result, out);
    }
  }
  write_batch(batched);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
