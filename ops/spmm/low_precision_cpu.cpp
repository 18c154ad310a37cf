// The loops of SpMM that read 16 or 8 bits: sums, where the bytes per edge decide the time.
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/spmm/low_precision_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/spmm/loops-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
StripLoop<float> sum_loop(bool is_weighted, bool per_head) {
  if constexpr (!kHasVectors) {
    return nullptr;
  } else {
    if constexpr (kIsHalf<T>) {
      if (per_head) return &reduce_strips<HeadSum, T>;
    }
    return is_weighted ? &reduce_strips<Sum<true>, T> : &reduce_strips<Sum<false>, T>;
  }
}

}  // namespace

StripLoop<float> low_precision_loop(const SpmmArgs& args, DType dtype, bool per_head) {
  if (!is_sum(args.reduce) || args.width < kLeastLowPrecisionCols) return nullptr;
  const auto loop = [&]<class T>() { return sum_loop<T>(args.weight != nullptr, per_head); };
  return dtype == DType::kInt8 ? loop.operator()<std::int8_t>() : dispatch_half(dtype, loop);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
