#include <nearhop/engine/parallel.h>
#include <nearhop/ops/loss/pointwise_kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/loss/pointwise_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// Short enough that the lanes' sums and counts lose little or nothing.
constexpr std::int64_t kRun = 4096;

template <class D, class V>
HWY_INLINE V loss_of(D d, PointwiseLoss loss, V x, V target) {
  if (loss == PointwiseLoss::kSquaredError) return hn::Mul(hn::Sub(x, target), hn::Sub(x, target));
  const V slope = hn::Sub(hn::IfThenElseZero(hn::Gt(x, hn::Zero(d)), splat(d, 1)), target);
  return hn::MulAdd(x, slope, log1p_of_fraction(d, exp_nonpositive(d, hn::Neg(hn::Abs(x)))));
}

template <class D, class V>
HWY_INLINE V slope_of(D d, PointwiseLoss loss, V x, V target) {
  if (loss == PointwiseLoss::kSquaredError) return hn::Mul(hn::Sub(x, target), splat(d, 2));
  return hn::Sub(sigmoid(d, x), target);
}

// Calls step(loss, j, lanes). The whole vectors of a squared error get a loop with no branch, since
// theirs is so little work.
template <class T, class Step>
HWY_INLINE void each_vector(PointwiseLoss loss, std::int64_t j, std::int64_t end,
                            const Step& step) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  if (loss == PointwiseLoss::kSquaredError) {
    for (; j + kVector <= end; j += kVector) step(PointwiseLoss::kSquaredError, j, kVector);
  }
  for (; j < end; j += kVector) step(loss, j, end - j);
}

template <class T>
PointwiseTotal total_of_run(const PointwiseInput input, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  auto sum = hn::Zero(d);
  auto count = hn::Zero(d);
  const auto add = [&](PointwiseLoss loss, std::int64_t j,
                       std::int64_t lanes) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const auto x = load(d, static_cast<const T*>(input.predictions) + j, lanes);
    const auto target = load(d, static_cast<const T*>(input.targets) + j, lanes);
    const auto counts = hn::AndNot(hn::IsNaN(target), hn::FirstN(d, lanes));
    sum = hn::Add(sum, hn::IfThenElseZero(counts, loss_of(d, loss, x, target)));
    count = hn::Add(count, hn::IfThenElseZero(counts, splat(d, 1)));
  };
  each_vector<T>(input.loss, begin, end, add);
  return {hn::GetLane(hn::SumOfLanes(d, sum)), hn::GetLane(hn::SumOfLanes(d, count))};
}

template <class T>
void grad_of_run(const PointwiseGradArgs args, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  const auto scale = splat(d, *static_cast<const T*>(args.grad) * *args.share);
  const auto write = [&](PointwiseLoss loss, std::int64_t j,
                         std::int64_t lanes) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const auto x = load(d, static_cast<const T*>(args.input.predictions) + j, lanes);
    const auto target = load(d, static_cast<const T*>(args.input.targets) + j, lanes);
    const auto grad = hn::Mul(slope_of(d, loss, x, target), scale);
    store(d, hn::IfThenZeroElse(hn::IsNaN(target), grad),
          static_cast<T*>(args.grad_predictions) + j, lanes);
  };
  each_vector<T>(args.input.loss, begin, end, write);
}

}  // namespace

void pointwise_loss_kernel(const PointwiseLossArgs& args) {
  dispatch_float(args.input.dtype, [&]<class T>() {
    const auto run = [&](std::int64_t begin, std::int64_t end) {
      return total_of_run<T>(args.input, begin, end);
    };
    args.finish<T>(parallel_reduce(args.input.count, kRun, PointwiseTotal{}, run));
  });
}

void pointwise_grad_kernel(const PointwiseGradArgs& args) {
  dispatch_float(args.input.dtype, [&]<class T>() {
    parallel_for(args.input.count, grain_for(2),
                 [&](std::int64_t begin, std::int64_t end) { grad_of_run<T>(args, begin, end); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(pointwise_loss_kernel);
HWY_EXPORT(pointwise_grad_kernel);

void pointwise_loss(const Context& /*context*/, const PointwiseLossArgs& args) {
  HWY_DYNAMIC_DISPATCH(pointwise_loss_kernel)(args);
}

void pointwise_grad(const Context& /*context*/, const PointwiseGradArgs& args) {
  HWY_DYNAMIC_DISPATCH(pointwise_grad_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
