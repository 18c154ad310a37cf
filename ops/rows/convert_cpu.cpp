// Copies of rows from which, or into which, float32 has to be converted. As in combine_cpu.cpp, the
// last vector of a row overlaps the one before.
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/rows/widening.h>
#include <nearhop/ops/simd/targets.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/rows/convert_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To, class D>
HWY_NOINLINE void convert_rows(D d, std::int64_t count, const MutableRows out, const Rows x) {
  const std::int64_t last = out.cols - kLanes<D>;
  const RowsAhead<From> x_ahead(x, count);
  const RowsAhead<To> out_ahead(out, count);
  for (std::int64_t i = 0; i < count; ++i) {
    x_ahead.fetch(i);
    out_ahead.fetch(i);
    const From* const from = x.row<From>(i);
    To* const to = out.row<To>(i);
    for (std::int64_t j = 0; j < last; j += kLanes<D>) store(d, load(d, from + j), to + j);
    store(d, load(d, from + last), to + last);
  }
}

template <class From, class To>
void convert_as(std::int64_t count, const MutableRows& out, const Rows& x) {
  with_lanes<float>(out.cols, [&](auto d) { convert_rows<From, To>(d, count, out, x); });
}

}  // namespace

void convert_kernel(std::int64_t count, const MutableRows& out, const Rows& x) {
  if (x.dtype == DType::kInt8) return convert_as<std::int8_t, float>(count, out, x);
  if (is_half(x.dtype)) {
    return dispatch_half(x.dtype, [&]<class T>() { convert_as<T, float>(count, out, x); });
  }
  dispatch_half(out.dtype, [&]<class T>() { convert_as<float, T>(count, out, x); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {
namespace {

HWY_EXPORT(convert_kernel);

template <class Bits>
void move_bits(std::int64_t count, const MutableRows out, const Rows x) {
  const RowsAhead<Bits> ahead(x, count);
  for (std::int64_t i = 0; i < count; ++i) {
    ahead.fetch(i);
    std::memmove(out.row<Bits>(i), x.row<Bits>(i), out.cols * sizeof(Bits));
  }
}

}  // namespace

void convert(std::int64_t count, const MutableRows& out, const Rows& x) {
  if (out.dtype != x.dtype) return HWY_DYNAMIC_DISPATCH(convert_kernel)(count, out, x);
  if (x.dtype == DType::kInt8) return move_bits<std::uint8_t>(count, out, x);
  move_bits<std::uint16_t>(count, out, x);
}

}  // namespace nearhop::cpu
#endif
