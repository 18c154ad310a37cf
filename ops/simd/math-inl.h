// Internal, compiled once per SIMD target: exponentials and what is made of them.
//
// In float32 they are short chains of instructions, which take a third as long as Highway's and
// give 0 for a result too small to be a normal number. In float64 they are Highway's, made safe for
// NaN and infinite arguments, which lie outside its documented range.
#if defined(NEARHOP_OPS_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_MATH_INL_H
#undef NEARHOP_OPS_SIMD_MATH_INL_H
#else
#define NEARHOP_OPS_SIMD_MATH_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <class D>
inline constexpr bool kHasFloatLanes = std::is_same_v<hn::TFromD<D>, float>;

/// Below this, exp() is under 1e-38, and too small for a normal float32.
inline constexpr double kLowestExponent = -87.5;

/// exp(x), or that less 1, for float32 from kLowestExponent to 0. NaN gives NaN.
template <bool kLessOne = false, class D, class V>
HWY_INLINE V short_exp(D d, V x) {
  // exp(x) is 2^n exp(r). Adding this rounds n, and leaves the exponent of 2^n in the lowest bits.
  const V rounder = splat(d, 0x1.8p23 + 127);
  const V rounded = hn::MulAdd(x, splat(d, std::numbers::log2e), rounder);
  const V n = hn::Sub(rounded, rounder);
  const V power =
      hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
  constexpr double kShortLn2 = 355.0 / 512;  // whose product with n is exact
  const V r = hn::NegMulAdd(n, splat(d, std::numbers::ln2 - kShortLn2),
                            hn::NegMulAdd(n, splat(d, kShortLn2), x));
  const V square = hn::Mul(r, r);
  V series = splat(d, 1.0 / 720);
  if constexpr (kLessOne) series = hn::MulAdd(r, splat(d, 1.0 / 5040), series);
  series = hn::MulAdd(series, square, hn::MulAdd(r, splat(d, 1.0 / 120), splat(d, 1.0 / 24)));
  series = hn::MulAdd(series, square, hn::MulAdd(r, splat(d, 1.0 / 6), splat(d, 0.5)));
  if constexpr (kLessOne) {
    return hn::MulAdd(hn::MulAdd(series, square, r), power, hn::Sub(power, splat(d, 1)));
  }
  return hn::Mul(hn::MulAdd(series, square, hn::Add(r, splat(d, 1))), power);
}

// Limits x to where exp underflows. NaN becomes that limit.
template <class D>
HWY_INLINE hn::Vec<D> clamp_exponent(D d, hn::Vec<D> x) {
  const auto lowest = splat(d, kHasFloatLanes<D> ? -105 : -1001);
  return hn::IfThenElse(hn::Gt(x, lowest), x, lowest);
}

/// exp(x) for x up to 0, down to the least subnormal number.
template <class D>
HWY_INLINE hn::Vec<D> gradual_exp_nonpositive(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, clamp_exponent(d, x)));
}

/// exp(x) for x up to 0.
template <class D>
HWY_INLINE hn::Vec<D> exp_nonpositive(D d, hn::Vec<D> x) {
  if constexpr (kHasFloatLanes<D>) {
    return hn::IfThenZeroElse(hn::Lt(x, splat(d, kLowestExponent)), short_exp(d, x));
  } else {
    return gradual_exp_nonpositive(d, x);
  }
}

/// exp(min(x, 0)) - 1.
template <class D>
HWY_INLINE hn::Vec<D> expm1_nonpositive(D d, hn::Vec<D> x) {
  const auto inside = hn::IfThenZeroElse(hn::Gt(x, hn::Zero(d)), x);
  if constexpr (kHasFloatLanes<D>) {
    const auto lowest = splat(d, kLowestExponent);
    return short_exp<true>(d, hn::IfThenElse(hn::Lt(x, lowest), lowest, inside));
  } else {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Expm1(d, clamp_exponent(d, inside)));
  }
}

/// log(1 + x) for x from 0 to 1.
template <class D>
HWY_INLINE hn::Vec<D> log1p_of_fraction(D d, hn::Vec<D> x) {
  if constexpr (kHasFloatLanes<D>) {
    // It is 2 atanh(s), and s is at most a third.
    const auto s = hn::Div(x, hn::Add(x, splat(d, 2)));
    const auto square = hn::Mul(s, s);
    auto series = splat(d, 2.0 / 13);
    NEARHOP_UNROLL for (int power = 11; power > 0; power -= 2) {
      series = hn::MulAdd(series, square, splat(d, 2.0 / power));
    }
    return hn::Mul(series, s);
  } else {
    return hn::Log1p(d, x);
  }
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
