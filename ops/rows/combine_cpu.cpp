// A row is covered by the widest vectors that fit in it. The last one overlaps the one before, so
// nothing is masked; it is computed first, so that a row can be overwritten in place.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/rows/widening.h>
#include <nearhop/ops/simd/targets.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/rows/combine_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/rows/combine-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <Combine kOp, bool kRepeatsB, class T, class D>
HWY_NOINLINE void combine_rows(D d, const CombineArgs& given) {
  const CombineArgs args = given;  // vector stores may alias anything but a local
  const std::int64_t runs = kRepeatsB ? args.b.cols : 1;
  const std::int64_t last = args.out.cols / runs - kLanes<D>;
  const auto slope = splat(d, args.negative_slope);
  const bool streams = args.bypasses_cache && last % kLanes<D> == 0 &&
                       has_aligned_rows(args.out.matrix.row<T>(0), args.out.matrix.ld);
  Rows written = args.out;
  written.is_scattered = written.is_scattered && !streams;
  const RowsAhead<T> a_ahead(args.a, args.count);
  const RowsAhead<T> b_ahead(args.b, args.count);
  const RowsAhead<T> out_ahead(written, args.count);

  for (std::int64_t i = 0; i < args.count; ++i) {
    a_ahead.fetch(i);
    if (kOp != Combine::kCopy) b_ahead.fetch(i);
    out_ahead.fetch(i);
    const T* a = args.a.row<T>(i);
    const T* const b = kOp == Combine::kCopy ? a : args.b.row<T>(i);
    T* out = args.out.row<T>(i);
    for (std::int64_t run = 0; run < runs; ++run, a += last + kLanes<D>, out += last + kLanes<D>) {
      const auto repeated = kRepeatsB ? hn::Set(d, b[run]) : slope;
      const auto at = [&](std::int64_t j) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        return evaluate<kOp>(load(d, a + j), kRepeatsB ? repeated : load(d, b + j), slope);
      };
      if (streams) {
        for (std::int64_t j = 0; j <= last; j += kLanes<D>) stream(d, at(j), out + j);
        continue;
      }
      const auto tail = at(last);
      for (std::int64_t j = 0; j < last; j += kLanes<D>) store(d, at(j), out + j);
      store(d, tail, out + last);
    }
  }
  if (streams) hwy::FlushStream();
}

// For rows of one or two short vectors, where the tests of the loop above would be most of the
// work. All operands are read through an index, and prefetched a chunk at a time.
template <Combine kOp, class T, class D>
HWY_NOINLINE void combine_short_rows(D d, const CombineArgs& args) {
  constexpr std::int64_t kChunk = 64;
  static constexpr auto kCounting = [] {
    std::array<std::int64_t, kChunk> numbers{};
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }();
  const std::int64_t last = args.out.cols - kLanes<D>;
  const auto slope = splat(d, args.negative_slope);
  const auto fetch = [&](const Rows& rows, std::int64_t begin) {
    const std::int64_t end = rows.is_scattered ? std::min(begin + kChunk, args.count) : 0;
    for (; begin < end; ++begin) prefetch(rows.matrix.row<T>(rows.index[begin]));
  };
  const auto chunk = [](auto rows, std::int64_t begin) {
    if (rows.index != nullptr) return std::pair(rows.matrix, rows.index + begin);
    rows.matrix.data = rows.matrix.template row<T>(begin);
    return std::pair(rows.matrix, kCounting.data());
  };
  for (std::int64_t begin = -kChunk; begin < args.count; begin += kChunk) {
    fetch(args.a, begin + kChunk);
    if (kOp != Combine::kCopy) fetch(args.b, begin + kChunk);
    fetch(args.out, begin + kChunk);
    if (begin < 0) continue;
    const auto [a, a_index] = chunk(args.a, begin);
    const auto [b, b_index] = chunk(kOp == Combine::kCopy ? args.a : args.b, begin);
    const auto [out, out_index] = chunk(args.out, begin);
    for (std::int64_t i = 0, count = std::min(kChunk, args.count - begin); i < count; ++i) {
      const T* const a_row = a.template row<T>(a_index[i]);
      const T* const b_row = b.template row<T>(b_index[i]);
      T* const out_row = out.template row<T>(out_index[i]);
      const auto head = evaluate<kOp>(load(d, a_row), load(d, b_row), slope);
      if (last > 0)
        store(d, evaluate<kOp>(load(d, a_row + last), load(d, b_row + last), slope),
              out_row + last);
      store(d, head, out_row);
    }
  }
}

// float64 is seldom narrow and in a hurry, and so goes without the shorter vectors.
template <class T, class Body>
void with_row_lanes(std::int64_t cols, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    with_lanes<T>(cols, body);
  } else if (cols < kLanes<Tag<T>>) {
    body(hn::CappedTag<T, 1>());
  } else {
    body(Tag<T>());
  }
}

template <Combine kOp, class T>
void combine_as(const CombineArgs& args) {
  if constexpr (kOp >= Combine::kAdd && kOp <= Combine::kDiv) {
    if (args.b.cols < args.out.cols) {
      return with_row_lanes<T>(args.out.cols / args.b.cols,
                               [&](auto d) { combine_rows<kOp, true, T>(d, args); });
    }
  }
  with_row_lanes<T>(args.out.cols, [&]<class D>(D d) {
    if constexpr (kLanes<D> < kLanes<Tag<T>> && std::is_same_v<T, float>) {
      combine_short_rows<kOp, T>(d, args);
    } else {
      combine_rows<kOp, false, T>(d, args);
    }
  });
}

}  // namespace

void combine_kernel(const CombineArgs& args) {
  dispatch_float(accumulator_of(args.dtype), [&]<class T>() {
    with_constant<static_cast<int>(Combine::kLeakyGrad) + 1>(
        static_cast<int>(args.op) + 1,
        [&]<int kNumber>() { combine_as<static_cast<Combine>(kNumber - 1), T>(args); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {
namespace {

HWY_EXPORT(combine_kernel);

bool is_scalar(const Rows& rows) { return rows.matrix.ld == 0 && rows.cols == 1; }

// Sees the same elements as `count` rows, if no operand has gaps that would prevent it.
void reshape_if_dense(CombineArgs& args, std::int64_t count) {
  const bool keeps_b = args.op == Combine::kCopy || (is_scalar(args.b) && args.op <= Combine::kDiv);
  const bool b_allows = keeps_b || (args.b.is_dense() && args.b.cols == args.out.cols);
  if (!args.out.is_dense() || !args.a.is_dense() || !b_allows) return;
  const std::int64_t cols = args.count * args.out.cols / count;
  args.count = count;
  args.out.cols = args.out.matrix.ld = args.a.cols = args.a.matrix.ld = cols;
  if (!keeps_b) args.b.cols = args.b.matrix.ld = cols;
}

}  // namespace

void combine(const CombineArgs& args) {
  if (args.count == 0 || args.out.cols == 0) return;
  const bool copies = args.op == Combine::kCopy;
  const bool reads_low =
      is_low_precision(args.a.dtype) || (!copies && is_low_precision(args.b.dtype));
  const bool writes_low = is_low_precision(args.out.dtype);
  CombineArgs part = args;
  if (!reads_low && !writes_low) {
    reshape_if_dense(part, 1);
    return HWY_DYNAMIC_DISPATCH(combine_kernel)(part);
  }
  if (copies && (reads_low != writes_low || args.a.dtype == args.out.dtype)) {
    reshape_if_dense(part, 1);
    return convert(part.count, part.out, part.a);
  }
  in_float32({args.count, args.out, args.a, copies ? Rows{} : args.b}, false,
             [&](const RowOperands& chunk) {
               combine({DType::kFloat32, args.op, chunk.count, chunk.out, chunk.a, chunk.b,
                        args.negative_slope});
             });
}

void parallel_combine(const Context& /*context*/, CombineArgs args) {
  if (args.count == 0 || args.out.cols == 0) return;
  reshape_if_dense(args, args.count * args.out.cols);
  parallel_for(args.count, grain_for(args.out.cols), [&](std::int64_t begin, std::int64_t end) {
    CombineArgs part = args;
    part.count = end - begin;
    part.out = args.out.from(begin);
    part.a = args.a.from(begin);
    part.b = args.b.from(begin);
    combine(part);
  });
}

bool outgrows_cache(DType dtype, std::int64_t elements) {
  return elements * static_cast<std::int64_t>(size_of(dtype)) > cache_sizes().shared / 2;
}

}  // namespace nearhop::cpu
#endif
