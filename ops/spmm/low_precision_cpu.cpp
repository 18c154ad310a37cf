// The loops of SpMM that read 16 or 8 bits, in a file of their own to share out the build.
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/spmm/low_precision_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/spmm/loops-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
StripLoop<float> loop_reading(const SpmmArgs& args, bool per_head) {
  if constexpr (kHasVectors && kIsHalf<T>) {
    return any_loop<T>(args, per_head);
  } else if constexpr (kHasVectors) {
    if (per_head) return {};
    if (is_sum(args.reduce)) return sum_loop<T>(args);
    // The scales are applied afterwards, where a negative one would turn a maximum into a minimum.
    const std::span scales(args.scale, args.scale != nullptr ? args.width : 0);
    if (args.weight == nullptr && std::ranges::all_of(scales, [](float s) { return s >= 0; })) {
      return strip_loop<Max<false>, T>();
    }
  }
  return {};
}

}  // namespace

StripLoop<float> low_precision_loop(const SpmmArgs& args, DType dtype, bool per_head) {
  if (args.width < kLeastLowPrecisionCols) return {};
  const auto loop = [&]<class T>() { return loop_reading<T>(args, per_head); };
  return dtype == DType::kInt8 ? loop.operator()<std::int8_t>() : dispatch_half(dtype, loop);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
