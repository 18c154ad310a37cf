#include <nearhop/engine/parallel.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/rows/widening.h>
#include <nearhop/ops/simd/targets.h>

#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/rows/dots_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/lane_sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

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

constexpr std::int64_t kChunkRows = 32;

// Finding the rows of a chunk first leaves the loop over them enough registers.
template <class T, class B>
struct Chunk {
  // Returns their number.
  HWY_NOINLINE std::int64_t find(const DotsArgs& args, const RowsAhead<B>& ahead,
                                 std::int64_t first) {
    const Rows all_a = args.a;
    const Rows all_b = args.b;
    const RowsAhead<B> all_later = ahead;
    const std::int64_t count = std::min(kChunkRows, args.count - first);
    for (std::int64_t i = 0; i < count; ++i) a[i] = all_a.row<T>(first + i);
    for (std::int64_t i = 0; i < count; ++i) b[i] = all_b.row<B>(first + i);
    for (std::int64_t i = 0; i < count; ++i) later[i] = all_later[first + i];
    return count;
  }

  const T* a[kChunkRows];
  const B* b[kChunkRows];
  const B* later[kChunkRows];
};

// Each run of `run_cols` columns leaves one vector. The loop over the vectors of a run is unrolled
// if kVectors gives their number. The last overlaps the one before, and has those lanes masked.
// B is the type of `b`.
template <int kVectors, class B, class T, class D>
HWY_NOINLINE void multiply_runs(D d, const DotsArgs& args, std::int64_t run_cols,
                                LaneSums<T>& sums) {
  const std::int64_t vectors = kVectors > 0 ? kVectors : ceil_div(run_cols, kLanes<D>);
  const std::int64_t last = run_cols - kLanes<D>;
  const auto is_repeated = hn::FirstN(d, vectors * kLanes<D> - run_cols);
  const bool straddles = !has_aligned_rows(args.b.matrix.row<B>(0), args.b.matrix.ld);
  const RowsAhead<B> ahead(args.b, args.count);
  const std::int64_t cols = args.b.cols;

  Chunk<T, B> chunk;
  auto* next = sums.begin();
  for (std::int64_t first = 0; first < args.count; first += kChunkRows) {
    const std::int64_t count = chunk.find(args, ahead, first);
    for (std::int64_t i = 0; i < count; ++i) {
      const T* a = chunk.a[i];
      const B* b = chunk.b[i];
      const B* later = chunk.later[i];
      if (straddles) prefetch(later + cols - 1);
      for (const T* const end = a + cols; a != end;
           a += run_cols, b += run_cols, later += run_cols) {
        auto sum = hn::Mul(load(d, a + last), load(d, b + last));
        if (kVectors != 1) sum = hn::IfThenZeroElse(is_repeated, sum);
        prefetch(later);
#pragma GCC unroll 4
        for (std::int64_t v = 1; v < vectors; ++v) {
          if (v * sizeof(B) % sizeof(T) == 0) prefetch(later + v * kLanes<D>);
          sum = hn::MulAdd(load(d, a + (v - 1) * kLanes<D>), load(d, b + (v - 1) * kLanes<D>), sum);
        }
        hn::Store(sum, d, next);
        next += kLanes<D>;
        if (HWY_UNLIKELY(next == sums.end())) sums.flush(std::exchange(next, sums.begin()));
      }
    }
  }
  sums.flush(next);
}

template <class B>
void dots_typed(const DotsArgs& args) {
  using T = Accumulator<B>;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const std::int64_t head_cols = args.b.cols / args.heads;
  const auto group = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(head_cols));
  LaneSums<T> sums(args, std::min(group, kVector));
  // Where several heads fill a vector exactly, they are multiplied together.
  const bool shares_vectors = kVector % head_cols == 0 && args.b.cols % kVector == 0;
  const std::int64_t run_cols = shares_vectors ? kVector : head_cols;
  const auto multiply = [&]<class D>(D d) {
    constexpr int kMaxUnrolled = kLanes<D> == kVector ? 4 : 2;
    const std::int64_t vectors = ceil_div(run_cols, kLanes<D>);
    if constexpr (kLanes<D> == kVector) {
      if (vectors > kMaxUnrolled) return multiply_runs<0, B>(d, args, run_cols, sums);
    }
    with_constant<kMaxUnrolled>(
        vectors, [&]<int kVectors>() { multiply_runs<kVectors, B>(d, args, run_cols, sums); });
  };
  if constexpr (kIsHalf<B>) {
    static_assert(kVector <= kLeastHalfCols);
    multiply(Tag<T>());
  } else {
    with_lanes<T>(run_cols, multiply);
  }
}

}  // namespace

void dots_kernel(const DotsArgs& args) {
  dispatch_real(args.b.dtype, [&]<class B>() { dots_typed<B>(args); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(dots_kernel);

void dots(const DotsArgs& args) {
  if (args.count == 0 || args.heads == 0) return;
  if (args.b.cols == 0) {
    std::memset(args.out, 0, args.count * args.heads * size_of(args.dtype));
    return;
  }
  const bool reads_any_b = args.b.cols / args.heads >= kLeastHalfCols;
  if (!is_half(args.dtype) && !is_half(args.a.dtype) && (reads_any_b || !is_half(args.b.dtype))) {
    return HWY_DYNAMIC_DISPATCH(dots_kernel)(args);
  }
  const MutableRows out{{args.out, args.heads}, args.heads, args.dtype};
  in_float32({args.count, out, args.a, args.b}, reads_any_b, [&](const RowOperands& chunk) {
    dots({DType::kFloat32, chunk.count, args.heads, chunk.out.matrix.data, chunk.a, chunk.b,
          args.scale});
  });
}

void parallel_dots(const Context& /*context*/, const DotsArgs& args) {
  const MutableRows out{{args.out, args.heads}, args.heads, args.dtype};
  parallel_for(args.count, grain_for(args.b.cols), [&](std::int64_t begin, std::int64_t end) {
    dots({args.dtype, end - begin, args.heads, out.from(begin).matrix.data, args.a.from(begin),
          args.b.from(begin), args.scale});
  });
}

}  // namespace nearhop::cpu
#endif
