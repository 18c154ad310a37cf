#include <nearhop/engine/parallel.h>
#include <nearhop/ops/elementwise/map.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/elementwise/map_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class D, class V>
HWY_INLINE V evaluate(D d, const MapArgs& args, V a, V b, V c) {
  switch (args.function) {
    case Function::kMaximum:
      return hn::IfThenElse(hn::Or(hn::Ge(a, b), hn::IsNaN(a)), a, b);
    case Function::kClamp: {
      const V low = splat(d, args.low);
      const V high = splat(d, args.high);
      return hn::IfThenElse(hn::Lt(a, low), low, hn::IfThenElse(hn::Gt(a, high), high, a));
    }
    case Function::kExp: {
      const V small = gradual_exp_nonpositive(d, hn::Neg(hn::Abs(a)));
      return hn::IfThenElse(hn::Gt(a, hn::Zero(d)), hn::Div(splat(d, 1), small), small);
    }
    case Function::kSqrt:
      return hn::Sqrt(a);
    case Function::kWhereEqual:
      return hn::IfThenElseZero(hn::Eq(b, c), a);
    default:
      return hn::IfThenZeroElse(hn::Eq(b, c), a);
  }
}

template <class T>
void map_run(const MapArgs args, std::int64_t row, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  for (std::int64_t j = begin; j < end; j += kLanes<Tag<T>>) {
    const auto a = load(d, args.a.row<T>(row) + j, end - j);
    const auto b = load(d, args.b.row<T>(row) + j, end - j);
    const auto c = load(d, args.c.row<T>(row) + j, end - j);
    store(d, evaluate(d, args, a, b, c), args.out.row<T>(row) + j, end - j);
  }
}

}  // namespace

void map_kernel(const MapArgs& args) {
  const bool flat = std::max({args.a.ld, args.b.ld, args.c.ld, args.out.ld}) == args.cols;
  dispatch_float(args.dtype, [&]<class T>() {
    parallel_runs(args.rows, args.cols, flat,
                  [&](std::int64_t row, std::int64_t col, std::int64_t n) {
                    map_run<T>(args, row, col, col + n);
                  });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(map_kernel);

void map(const Context& /*context*/, const MapArgs& args) {
  HWY_DYNAMIC_DISPATCH(map_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
