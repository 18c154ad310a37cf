#include "peak_flops.h"

#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak_flops.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

double multiply_adds(std::int64_t steps) {
  constexpr int kChains = 12;
  const Tag<float> d;
  volatile float opaque = 0.5F;  // so that the compiler can neither fold nor drop the loop
  const auto factor = hn::Set(d, opaque);
  hn::Vec<Tag<float>> chain[kChains];
  NEARHOP_UNROLL for (auto& value : chain) value = hn::Set(d, opaque);
  for (std::int64_t step = 0; step < steps; ++step) {
    NEARHOP_UNROLL for (auto& value : chain) value = hn::MulAdd(value, factor, factor);
  }
  NEARHOP_UNROLL for (const auto& value : chain) opaque = hn::GetLane(value);
  return 2.0 * kChains * kLanes<Tag<float>> * static_cast<double>(steps);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(multiply_adds);

double run_multiply_adds(std::int64_t steps) { return HWY_DYNAMIC_DISPATCH(multiply_adds)(steps); }

}  // namespace nearhop::cpu
#endif
