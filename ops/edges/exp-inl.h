// Internal, compiled once per SIMD target: exp() in float32 by a short chain of instructions, for
// kernels that take it for each element of each edge. It takes a third as long as Highway's.
#if defined(NEARHOP_OPS_EDGES_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_EDGES_EXP_INL_H
#undef NEARHOP_OPS_EDGES_EXP_INL_H
#else
#define NEARHOP_OPS_EDGES_EXP_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Below this, exp() is soon too small for a normal float32.
inline constexpr double kLowestExponent = -87;

/// For x from kLowestExponent to 89, where the result is infinite. NaN gives NaN.
template <class D, class V>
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
  series = hn::MulAdd(series, square, hn::MulAdd(r, splat(d, 1.0 / 120), splat(d, 1.0 / 24)));
  series = hn::MulAdd(series, square, hn::MulAdd(r, splat(d, 1.0 / 6), splat(d, 0.5)));
  series = hn::MulAdd(series, square, hn::Add(r, splat(d, 1)));
  return hn::Mul(series, power);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
