// Internal, compiled once per SIMD target: the arithmetic of Combine, on vectors.
#if defined(NEARHOP_OPS_ROWS_COMBINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_ROWS_COMBINE_INL_H
#undef NEARHOP_OPS_ROWS_COMBINE_INL_H
#else
#define NEARHOP_OPS_ROWS_COMBINE_INL_H
#endif

#include <nearhop/ops/rows/kernels.h>
#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <Combine kOp, class V>
HWY_INLINE V evaluate(V a, V b, V negative_slope) {
  const auto zero = hn::Zero(hn::DFromV<V>());
  if constexpr (kOp == Combine::kAdd) return hn::Add(a, b);
  if constexpr (kOp == Combine::kSub) return hn::Sub(a, b);
  if constexpr (kOp == Combine::kMul) return hn::Mul(a, b);
  if constexpr (kOp == Combine::kDiv) return hn::Div(a, b);
  // A slope of 0 is a ReLU, which makes 0 of an infinity too.
  [[maybe_unused]] const auto leaks = hn::Not(hn::Eq(negative_slope, zero));
  if constexpr (kOp == Combine::kLeakySum) {
    const V sum = hn::Add(a, b);
    const V leaked = hn::IfThenElseZero(leaks, hn::Mul(sum, negative_slope));
    return hn::IfThenElse(hn::Le(sum, zero), leaked, sum);
  }
  if constexpr (kOp == Combine::kLeakyGrad) {
    return hn::IfThenElse(hn::Gt(a, zero), b,
                          hn::IfThenElseZero(leaks, hn::Mul(b, negative_slope)));
  }
  return a;
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
