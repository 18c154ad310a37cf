// A vector holds the heads of several edges of a row, as many as fit. Each step writes whole
// vectors to another array, in rising order, so that what spills past a row's end is overwritten by
// the next row, and nothing needs a masked store.
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/softmax/row_softmax.h>

#include <bit>
#include <limits>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/softmax/rows_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// The elements of one row that share a vector's worth of heads: those from `begin` up to `end`, a
// step at a time.
struct Run {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t first_head;
  std::int64_t piece;  // negative for a whole row
};

template <class T>
class HeadLayout {
  using D = Tag<T>;
  using V = hn::Vec<D>;
  using Lane = hwy::MakeSigned<T>;
  using Shuffle = decltype(hn::IndicesFromVec(D(), hn::Zero(hn::RebindToSigned<D>())));
  static constexpr int kMaxLevels = std::countr_zero(std::uint64_t{kLanes<D>});

 public:
  HWY_INLINE HeadLayout(const RowSoftmax& softmax, std::int64_t heads)
      : softmax_(softmax),
        heads_(heads),
        levels_(std::bit_width<std::uint64_t>(std::max<std::int64_t>(kLanes<D> / heads, 1)) - 1),
        step_(heads << levels_) {
    for (int level = 0; level < levels_; ++level) {
      std::array<Lane, kLanes<D>> partner{};
      for (std::int64_t edge = 0; edge < 1 << levels_; ++edge) {
        std::iota(&partner[edge * heads], &partner[edge * heads] + heads,
                  (edge ^ (1 << level)) * heads);
      }
      partners_[level] = hn::SetTableIndices(D(), partner.data());
    }
  }

  template <class Body>
  HWY_INLINE void for_each_run(const EdgeBatch& batch, const Body& body) const {
    const std::int64_t last_head = std::max<std::int64_t>(heads_ - kLanes<D>, 0);
    std::int64_t begin = 0;
    for (const Segment& segment : batch.segments()) {
      const std::int64_t end = begin + segment.length * heads_;
      for (std::int64_t head = 0; head < heads_ && begin < end; head += kLanes<D>) {
        const std::int64_t first = std::min(head, last_head);
        body(Run{begin + first, end, first, ~segment.target});
      }
      begin = end;
    }
  }

  template <class Body>
  HWY_INLINE void for_each_step(const Run& run, const Body& body) const {
    for (std::int64_t i = run.begin; i < run.end; i += step_) body(i);
  }

  // Folds at(i) over the run. Each lane gets the result for its head.
  template <class At, class Fold>
  HWY_INLINE V fold(const Run& run, V identity, const At& at, const Fold& join) const {
    V result = identity;
    std::int64_t i = run.begin;
    for (; i + step_ < run.end; i += step_) result = join(result, at(i));
    result = join(
        result, hn::IfThenElse(hn::FirstN(D(), std::min(run.end - i, kLanes<D>)), at(i), identity));
    NEARHOP_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      if (level < levels_) result = join(result, hn::TableLookupLanes(result, partners_[level]));
    }
    return result;
  }

  // What the whole row has: `own`, unless the run is part of a hub that has been surveyed.
  HWY_INLINE V of_row(const Run& run, RowSoftmax::Statistic which, V own) const {
    return HWY_LIKELY(run.piece < 0) ? own : exchange(softmax_, heads_, run, which, own);
  }

 private:
  static HWY_NOINLINE V exchange(const RowSoftmax& softmax, std::int64_t heads, Run run,
                                 RowSoftmax::Statistic which, V own) {
    T* const kept = softmax.statistic<T>(run.piece, which) + run.first_head;
    if (softmax.is_surveying()) store(D(), own, kept, heads);
    std::array<T, kLanes<D>> lanes;
    for (std::int64_t lane = 0; lane < kLanes<D>; ++lane) lanes[lane] = kept[lane % heads];
    return load(D(), lanes.data());
  }

  const RowSoftmax& softmax_;
  std::int64_t heads_;
  int levels_;  // a vector holds 2^levels edges
  std::int64_t step_;
  Shuffle partners_[kMaxLevels + 1]{};
};

struct Plus {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Add(a, b);
  }
};

// Whether it keeps a NaN does not matter: the NaN reaches the total either way.
struct Larger {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Max(a, b);
  }
};

template <class T>
void normalize_typed(const RowSoftmax& softmax, const EdgeBatch& batch, std::int64_t heads,
                     T* scores, T* powers) {
  const Tag<T> d;
  const HeadLayout<T> layout(softmax, heads);
  // A finite floor under the maximum makes a row of -inf give zeros, where -inf - -inf is NaN.
  const auto lowest = hn::Set(d, std::numeric_limits<T>::lowest());
  const auto score = [=](std::int64_t i) HWY_ATTR { return load(d, scores + i); };
  layout.for_each_run(batch, [&](const Run run) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const auto max =
        layout.of_row(run, RowSoftmax::kMax, layout.fold(run, lowest, score, Larger()));
    layout.for_each_step(
        run, [&](std::int64_t i) HWY_ATTR { store(d, hn::Sub(score(i), max), powers + i); });
  });

  const auto power = [=](std::int64_t i) HWY_ATTR { return load(d, powers + i); };
  for (std::int64_t i = 0, count = batch.size() * heads; i < count; i += kLanes<Tag<T>>) {
    store(d, exp_nonpositive(d, power(i)), powers + i);
  }

  layout.for_each_run(batch, [&](const Run run) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const auto total =
        layout.of_row(run, RowSoftmax::kTotal, layout.fold(run, hn::Zero(d), power, Plus()));
    const auto scale = hn::IfThenZeroElse(hn::Eq(total, hn::Zero(d)), hn::Div(splat(d, 1), total));
    layout.for_each_step(
        run, [&](std::int64_t i) HWY_ATTR { store(d, hn::Mul(power(i), scale), scores + i); });
  });
}

template <class T>
void differentiate_typed(const RowSoftmax& softmax, const EdgeBatch& batch, std::int64_t heads,
                         T* out, const T* weights, const T* grad) {
  const Tag<T> d;
  const HeadLayout<T> layout(softmax, heads);
  const auto product = [=](std::int64_t i)
                           HWY_ATTR { return hn::Mul(load(d, weights + i), load(d, grad + i)); };
  layout.for_each_run(batch, [&](const Run run) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const auto dot =
        layout.of_row(run, RowSoftmax::kDot, layout.fold(run, hn::Zero(d), product, Plus()));
    layout.for_each_step(run, [&](std::int64_t i) HWY_ATTR {
      store(d, hn::Mul(load(d, weights + i), hn::Sub(load(d, grad + i), dot)), out + i);
    });
  });
}

}  // namespace

void normalize_kernel(const RowSoftmax& softmax, DType dtype, const EdgeBatch& batch,
                      const MutableRows& scores, const MutableRows& spare) {
  dispatch_float(dtype, [&]<class T>() {
    normalize_typed(softmax, batch, scores.cols, scores.row<T>(0), spare.row<T>(0));
  });
}

void differentiate_kernel(const RowSoftmax& softmax, DType dtype, const EdgeBatch& batch,
                          const MutableRows& out, const Rows& weights, const Rows& grad) {
  dispatch_float(dtype, [&]<class T>() {
    differentiate_typed(softmax, batch, out.cols, out.row<T>(0), weights.row<T>(0), grad.row<T>(0));
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(normalize_kernel);
HWY_EXPORT(differentiate_kernel);

void RowSoftmax::normalize(const EdgeBatch& batch, const MutableRows& scores,
                           const MutableRows& spare) const {
  HWY_DYNAMIC_DISPATCH(normalize_kernel)(*this, walk_.dtype(), batch, scores, spare);
}

void RowSoftmax::differentiate(const EdgeBatch& batch, const MutableRows& out, const Rows& weights,
                               const Rows& grad) const {
  HWY_DYNAMIC_DISPATCH(differentiate_kernel)(*this, walk_.dtype(), batch, out, weights, grad);
}

}  // namespace nearhop::cpu
#endif
