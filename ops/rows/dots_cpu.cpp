// Adding up the lanes of one vector costs more than the products in it. So each dot product leaves
// its lanes in a buffer, and those of many are added up together, a pair of vectors at a time.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/simd/targets.h>

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/rows/dots_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// Lane i of the result is the sum of the i-th run of kGroup values.
template <std::int64_t kGroup, class D>
HWY_INLINE hn::Vec<D> sums_of_groups(D d, const hn::TFromD<D>* values) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kGroup > 1) {
    const auto low = sums_of_groups<kGroup / 2>(d, values);
    const auto high = sums_of_groups<kGroup / 2>(d, values + kGroup / 2 * kLanes<D>);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
#endif
  return hn::Load(d, values);
}

// Takes the lanes of unfinished dot products, `group` for each, and writes out their sums.
template <class T>
class LaneSums {
 public:
  using Acc = Accumulator<T>;

  LaneSums(const DotsArgs& args, std::int64_t group)
      : out_(static_cast<T*>(args.out)), group_(group), scale_(args.scale) {}

  Acc* begin() { return lanes_; }
  Acc* end() { return std::end(lanes_); }

  HWY_NOINLINE void flush(const Acc* filled) {
    with_lanes<T>(group_, [&]<class Group>(Group) HWY_ATTR {
      const Tag<T> d;
      const std::int64_t count = (filled - lanes_) / kLanes<Group>;
      const auto scale = splat(d, scale_);
      T* const out = std::exchange(out_, out_ + count);
      for (std::int64_t i = 0; i < count; i += kLanes<Tag<T>>) {
        const auto sums = sums_of_groups<kLanes<Group>>(d, lanes_ + i * kLanes<Group>);
        store(d, hn::Mul(sums, scale), out + i, count - i);
      }
    });
  }

 private:
  HWY_ALIGN Acc lanes_[32 * kLanes<Tag<T>>]{};
  T* out_;
  std::int64_t group_;
  double scale_;
};

// Each run of `run_cols` columns leaves one vector. The loop over the vectors of a run is unrolled
// if kVectors gives their number. The last overlaps the one before, and has those lanes masked.
template <int kVectors, class T, class D>
HWY_NOINLINE void multiply_runs(D d, const DotsArgs& given, std::int64_t run_cols,
                                LaneSums<T>& sums) {
  const DotsArgs args = given;
  const std::int64_t vectors = kVectors > 0 ? kVectors : ceil_div(run_cols, kLanes<D>);
  const std::int64_t last = run_cols - kLanes<D>;
  const auto is_repeated = hn::FirstN(d, vectors * kLanes<D> - run_cols);
  const bool straddles = !has_aligned_rows(args.b.matrix.row<T>(0), args.b.matrix.ld);
  const RowsAhead<T> ahead(args.b, args.count);
  auto* next = sums.begin();
  for (std::int64_t i = 0; i < args.count; ++i) {
    const T* const a = args.a.row<T>(i);
    const T* const b = args.b.row<T>(i);
    const T* const later = ahead[i];
    for (std::int64_t col = 0; col < args.b.cols; col += run_cols) {
      auto sum = hn::IfThenZeroElse(is_repeated,
                                    hn::Mul(load(d, a + col + last), load(d, b + col + last)));
      for (std::int64_t j = col; j < col + (vectors - 1) * kLanes<D>; j += kLanes<D>) {
        hwy::Prefetch(later + j);
        sum = hn::MulAdd(load(d, a + j), load(d, b + j), sum);
      }
      hwy::Prefetch(later + col + (vectors - 1) * kLanes<D>);
      hn::Store(sum, d, next);
      next += kLanes<D>;
      if (next == sums.end()) sums.flush(std::exchange(next, sums.begin()));
    }
    if (straddles) hwy::Prefetch(later + args.b.cols - 1);
  }
  sums.flush(next);
}

template <class T>
void dots_typed(const DotsArgs& args) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const std::int64_t head_cols = args.b.cols / args.heads;
  const auto group = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(head_cols));
  LaneSums<T> sums(args, std::min(group, kVector));
  // Where several heads fill a vector exactly, they are multiplied together.
  const bool shares_vectors = kVector % head_cols == 0 && args.b.cols % kVector == 0;
  const std::int64_t run_cols = shares_vectors ? kVector : head_cols;
  with_lanes<T>(run_cols, [&]<class D>(D d) {
    constexpr int kMaxUnrolled = kLanes<D> == kVector ? 4 : 2;
    const std::int64_t vectors = ceil_div(run_cols, kLanes<D>);
    if constexpr (kLanes<D> == kVector) {
      if (vectors > kMaxUnrolled) return multiply_runs<0>(d, args, run_cols, sums);
    }
    with_constant<kMaxUnrolled>(
        vectors, [&]<int kVectors>() { multiply_runs<kVectors>(d, args, run_cols, sums); });
  });
}

}  // namespace

void dots_kernel(const DotsArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() {
    if (args.b.cols > 0) return dots_typed<T>(args);
    std::fill_n(static_cast<T*>(args.out), args.count * args.heads, 0);
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(dots_kernel);

void dots(const DotsArgs& args) {
  if (args.count > 0 && args.heads > 0) HWY_DYNAMIC_DISPATCH(dots_kernel)(args);
}

void parallel_dots(const DotsArgs& args) {
  const MutableRows out{{args.out, args.heads}, args.heads};
  parallel_for(args.count, grain_for(args.b.cols), [&](std::int64_t begin, std::int64_t end) {
    dots({args.dtype, end - begin, args.heads, out.from(begin, args.dtype).matrix.data,
          args.a.from(begin, args.dtype), args.b.from(begin, args.dtype), args.scale});
  });
}

}  // namespace nearhop::cpu
#endif
