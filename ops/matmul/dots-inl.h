// Internal, compiled once per SIMD target: the one step in which the inner loops differ by type.
// Each adds the products of a slot of a and a slot of b (see pack-inl.h) to a sum.
#if defined(NEARHOP_OPS_MATMUL_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_DOTS_INL_H
#undef NEARHOP_OPS_MATMUL_DOTS_INL_H
#else
#define NEARHOP_OPS_MATMUL_DOTS_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

struct SingleProduct {
  static constexpr bool kHasPairs = false;

  template <class V>
  static HWY_INLINE V add(V a, V b, V sum) {
    return hn::MulAdd(a, b, sum);
  }
};

/// What vdpbf16ps does, but that it takes subnormal numbers for zero. Products of bfloat16 values
/// are exact in float32, so only the two additions round.
struct PortableDot {
  static constexpr bool kHasPairs = true;

  template <class V>
  static HWY_INLINE V add(V a, V b, V sum) {
    return hn::MulAdd(lower(a), lower(b), hn::MulAdd(upper(a), upper(b), sum));
  }

 private:
  using Bits = hn::RebindToUnsigned<Tag<float>>;

  template <class V>
  static HWY_INLINE V lower(V pairs) {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::BitCast(Bits(), pairs)));
  }
  template <class V>
  static HWY_INLINE V upper(V pairs) {
    return hn::And(pairs, hn::BitCast(Tag<float>(), hn::Set(Bits(), 0xFFFF'0000)));
  }
};

#if HWY_TARGET == HWY_AVX3
struct NativeDot {
  static constexpr bool kHasPairs = true;

  // The intrinsic could be inlined only into a loop that was compiled for a target of its own.
  template <class V>
  static HWY_INLINE V add(V a, V b, V sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

/// Zen 4 and 5 do twice as many products with it as with float32 multiply-adds. Intel's Xeons with
/// the instruction do half as many.
inline bool native_dot_pays() {
  return static_cast<bool>(__builtin_cpu_supports("avx512bf16")) &&
         static_cast<bool>(__builtin_cpu_is("amd"));
}
#else
using NativeDot = SingleProduct;

constexpr bool native_dot_pays() { return false; }
#endif

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
