#include <nearhop/ops/formula/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/formula/step_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <Formula::Operation kOperation, class D, class V>
HWY_INLINE V evaluate(D d, V a, V b, V number) {
  using enum Formula::Operation;
  const V one = splat(d, 1);
  if constexpr (kOperation == kSigmoid) return sigmoid(d, a);
  if constexpr (kOperation == kTanh) return tanh(d, a);
  if constexpr (kOperation == kAdd) return hn::Add(a, b);
  if constexpr (kOperation == kSub) return hn::Sub(a, b);
  if constexpr (kOperation == kMul) return hn::Mul(a, b);
  if constexpr (kOperation == kDiv) return hn::Div(a, b);
  if constexpr (kOperation == kGate) return hn::IfThenZeroElse(hn::Le(a, hn::Zero(d)), b);
  if constexpr (kOperation == kLeakyGate) {
    return hn::IfThenElse(hn::Gt(a, hn::Zero(d)), b, hn::Mul(b, number));
  }
  if constexpr (kOperation == kSigmoidGrad) return hn::Mul(b, hn::Mul(a, hn::Sub(one, a)));
  if constexpr (kOperation == kTanhGrad) return hn::Mul(b, hn::NegMulAdd(a, a, one));
  return number;
}

template <Formula::Operation kOperation, class T>
void step_as(const StepArgs& args) {
  const Tag<T> d;
  const auto number = splat(d, args.step.number);
  const auto* const a = static_cast<const T*>(args.a);
  const auto* const b = static_cast<const T*>(args.b);
  auto* const out = static_cast<T*>(args.out);
  for (std::int64_t i = 0, count = args.count; i < count; i += kLanes<Tag<T>>) {
    store(d, evaluate<kOperation>(d, load(d, a + i), load(d, b + i), number), out + i);
  }
}

}  // namespace

void step_kernel(const StepArgs& args) {
  using Operation = Formula::Operation;
  dispatch_float(args.dtype, [&]<class T>() {
    with_constant<static_cast<int>(Operation::kTanhGrad)>(
        static_cast<int>(args.step.operation),
        [&]<int kNumber>() { step_as<static_cast<Operation>(kNumber), T>(args); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(step_kernel);

void evaluate_step(const StepArgs& args) { HWY_DYNAMIC_DISPATCH(step_kernel)(args); }

}  // namespace nearhop::cpu
#endif
