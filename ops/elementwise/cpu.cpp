#include <nearhop/engine/parallel.h>
#include <nearhop/ops/elementwise/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/elementwise/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
double sum_run(const T* x, std::int64_t count) {
  const Tag<T> d;
  // Short runs in the lanes and a double between them keep the rounding error from growing.
  constexpr std::int64_t kRun = 64 * kLanes<Tag<T>>;
  double total = 0;
  for (std::int64_t begin = 0; begin < count; begin += kRun) {
    auto lanes = hn::Zero(d);
    for (std::int64_t j = begin; j < std::min(count, begin + kRun); j += kLanes<Tag<T>>) {
      lanes = hn::Add(lanes, load(d, x + j, count - j));
    }
    total += hn::GetLane(hn::SumOfLanes(d, lanes));
  }
  return total;
}

}  // namespace

void sum_kernel(const SumArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() {
    const auto piece = [&](std::int64_t begin, std::int64_t end) {
      return sum_run(static_cast<const T*>(args.x) + begin, end - begin);
    };
    *static_cast<T*>(args.out) =
        static_cast<T>(parallel_reduce(args.count, grain_for(1), 0.0, piece));
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(sum_kernel);

void sum(const Context& /*context*/, const SumArgs& args) {
  HWY_DYNAMIC_DISPATCH(sum_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
