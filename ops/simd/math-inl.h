// Internal, compiled once per SIMD target: Highway's transcendental functions, made safe for NaN
// and infinite arguments, which lie outside their documented range.
#if defined(NEARHOP_OPS_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_MATH_INL_H
#undef NEARHOP_OPS_SIMD_MATH_INL_H
#else
#define NEARHOP_OPS_SIMD_MATH_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

// Limits x to where exp underflows on one side and to 0 on the other. NaN becomes the lower limit.
template <class D>
HWY_INLINE hn::Vec<D> clamp_exponent(D d, hn::Vec<D> x) {
  const auto lowest = splat(d, sizeof(hn::TFromD<D>) == 4 ? -105 : -1001);
  return hn::IfThenElse(hn::Gt(x, lowest), hn::Min(x, hn::Zero(d)), lowest);
}

/// exp(min(x, 0)).
template <class D>
HWY_INLINE hn::Vec<D> exp_nonpositive(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, clamp_exponent(d, x)));
}

/// exp(min(x, 0)) - 1.
template <class D>
HWY_INLINE hn::Vec<D> expm1_nonpositive(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Expm1(d, clamp_exponent(d, x)));
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  const auto one = splat(d, 1);
  const auto small = exp_nonpositive(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Ge(x, hn::Zero(d)), one, small), hn::Add(one, small));
}

template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  const auto less_one = expm1_nonpositive(d, hn::Mul(hn::Abs(x), splat(d, -2)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, splat(d, 2))), x);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
