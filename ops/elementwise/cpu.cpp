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
void mul_run(const MulArgs& args, std::int64_t row, std::int64_t col, std::int64_t count) {
  const Tag<T> d;
  const T* const a = args.a.row<T>(row) + col;
  const T* const b = args.b_is_scalar ? nullptr : args.b.row<T>(row) + col;
  const auto scalar = splat(d, b == nullptr ? *args.b.row<T>(0) : 0);
  T* const out = args.out.row<T>(row) + col;
  for (std::int64_t j = 0; j < count; j += kLanes<Tag<T>>) {
    const auto factor = b == nullptr ? scalar : load(d, b + j, count - j);
    store(d, hn::Mul(load(d, a + j, count - j), factor), out + j, count - j);
  }
}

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

void mul_kernel(const MulArgs& args) {
  const bool flat = args.a.ld == args.cols && args.out.ld == args.cols &&
                    (args.b_is_scalar || args.b.ld == args.cols);
  dispatch_float(args.dtype, [&]<class T>() {
    parallel_runs(args.rows, args.cols, flat,
                  [&](std::int64_t row, std::int64_t col, std::int64_t count) {
                    mul_run<T>(args, row, col, count);
                  });
  });
}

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

HWY_EXPORT(mul_kernel);
HWY_EXPORT(sum_kernel);

void mul(const Context& /*context*/, const MulArgs& args) {
  HWY_DYNAMIC_DISPATCH(mul_kernel)(args);
}

void sum(const Context& /*context*/, const SumArgs& args) {
  HWY_DYNAMIC_DISPATCH(sum_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
