// Internal, compiled once per SIMD target: which of SpMM's inner loops exist, and how a tile is cut
// into strips for them. Each loop costs compile time, so rare cases get fewer and narrower ones.
#if defined(NEARHOP_OPS_SPMM_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_LOOPS_INL_H
#undef NEARHOP_OPS_SPMM_LOOPS_INL_H
#else
#define NEARHOP_OPS_SPMM_LOOPS_INL_H
#endif

#include <nearhop/ops/spmm/strip-inl.h>
#include <nearhop/ops/spmm/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr int kMostStripVectors = 16;
/// The narrowest strip that is read as 16 or 8 bits: a pair of the shortest real vectors.
inline constexpr std::int64_t kLeastLowPrecisionCols = 8;

template <class Reducer, class T>
constexpr int strip_vectors() {
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  if (!kHasVectors || Reducer::kKeepsWinner) return 4;
  if (Reducer::kPerHead) return kIsFloat ? kVectorRegisters / 4 : 4;
  if (!Reducer::kSums) return std::is_same_v<T, double> ? 4 : 8;
  // Reading whole pairs of cache lines is worth a few sums that spill.
  if (std::is_same_v<T, std::int8_t>) return kMostStripVectors;
  return kIsFloat ? kVectorRegisters / 2 : 8;
}

/// Picks the loop for the strip's width. One narrower than a step takes two shorter steps.
template <class Reducer, class T, std::int64_t kMaxLanes = kLanes<Tag<T>>, class Acc>
void reduce_any_strip(const Walk<Acc>& walk, const Strip<Acc>& strip,
                      const RowWriter<Acc>& writer) {
  constexpr int kStep = kStepVectors<Reducer, T>;
  constexpr std::int64_t kStepCols = kStep * kMaxLanes;
  if constexpr (kStepCols > (std::is_same_v<T, Acc> ? 1 : kLeastLowPrecisionCols)) {
    if (strip.cols < kStepCols) {
      return reduce_any_strip<Reducer, T, kMaxLanes / 2>(walk, strip, writer);
    }
  }
  if constexpr (kMaxLanes < kLanes<Tag<T>>) {
    constexpr int kVectors = kMaxLanes == 1 ? 1 : 2 * kStep;
    const hn::CappedTag<Acc, kMaxLanes> d;
    if constexpr (std::is_same_v<T, float>) {
      if (walk.in_csr_order && writer.is_direct(DType::kFloat32)) {
        return reduce_strip<Reducer, T, kVectors, true>(d, walk, strip, writer);
      }
    }
    reduce_strip<Reducer, T, kVectors>(d, walk, strip, writer);
  } else {
    with_constant<strip_vectors<Reducer, T>() / kStep>(
        ceil_div(strip.cols, kStepCols), [&]<int kSteps>() {
          reduce_strip<Reducer, T, kSteps * kStep>(Tag<T>(), walk, strip, writer);
        });
  }
}

/// Takes the walk through `tile`, which may have any width, in strips of about equal widths.
template <class Reducer, class T, class Acc = Accumulator<T>>
void reduce_strips(const Walk<Acc>& walk, const Strip<Acc>& tile, const RowWriter<Acc>& writer) {
  constexpr std::int64_t kStepCols = kStepVectors<Reducer, T> * kLanes<Tag<T>>;
  std::int64_t steps_per_strip = strip_vectors<Reducer, T>() / kStepVectors<Reducer, T>;
  if (Reducer::kPerHead && tile.cols > kStepCols * walk.head_cols) {
    // So that a strip, wherever it starts, spans no more heads than one read of weights covers.
    steps_per_strip = std::clamp<std::int64_t>((kStepCols - 1) * walk.head_cols / kStepCols,
                                               HeadLanes<1, Tag<T>>::kMaxSeparate, steps_per_strip);
  }
  const std::int64_t num_steps = ceil_div(tile.cols, kStepCols);
  const std::int64_t num_strips = ceil_div(num_steps, steps_per_strip);
  for (std::int64_t strip = 0; strip < num_strips; ++strip) {
    const std::int64_t begin = num_steps * strip / num_strips * kStepCols;
    const std::int64_t end = std::min(num_steps * (strip + 1) / num_strips * kStepCols, tile.cols);
    reduce_any_strip<Reducer, T>(
        walk,
        Strip<Acc>{static_cast<const T*>(tile.x) + begin, tile.ld, tile.is_packed, tile.col + begin,
                   end - begin, tile.slots},
        writer);
  }
}

template <class Acc>
struct StripLoop {
  void (*reduce)(const Walk<Acc>&, const Strip<Acc>&, const RowWriter<Acc>&) = nullptr;
  std::int64_t strip_cols = 0;
};

template <class Reducer, class T>
StripLoop<Accumulator<T>> strip_loop() {
  return {&reduce_strips<Reducer, T>, strip_vectors<Reducer, T>() * kLanes<Tag<T>>};
}

template <class T>
StripLoop<Accumulator<T>> sum_loop(const SpmmArgs& args) {
  return args.weight != nullptr ? strip_loop<Sum<true>, T>() : strip_loop<Sum<false>, T>();
}

template <class T>
StripLoop<Accumulator<T>> any_loop(const SpmmArgs& args, bool per_head) {
  if (per_head) return strip_loop<HeadSum, T>();
  if (is_sum(args.reduce)) return sum_loop<T>(args);
  if (args.winner.data != nullptr) return strip_loop<Max<true, true>, T>();
  if constexpr (std::is_same_v<T, float>) {
    if (args.reduce == Reduce::kMax && args.weight == nullptr) return strip_loop<Max<false>, T>();
  }
  return strip_loop<Max<true>, T>();
}

/// The loop that reads 16-bit or 8-bit rows as they are, or none if they must be widened first.
StripLoop<float> low_precision_loop(const SpmmArgs& args, DType dtype, bool per_head);

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
