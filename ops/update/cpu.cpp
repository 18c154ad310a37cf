#include <nearhop/engine/parallel.h>
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/update/kernels.h>

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/update/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void update_run(const UpdateArgs<AdamRule> args, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  const AdamRule& rule = args.rule;
  const double lr = args.progress[0];
  const double step = args.progress[1];
  const auto step_size = splat(d, lr / (1 - std::pow(rule.beta1, step)));
  const auto unbias = splat(d, 1 / std::sqrt(1 - std::pow(rule.beta2, step)));
  const auto decay = splat(d, rule.decoupled ? 0 : rule.weight_decay);
  const auto shrink = splat(d, rule.decoupled ? 1 - lr * rule.weight_decay : 1);
  for (std::int64_t j = begin; j < end; j += kLanes<Tag<T>>) {
    T* const parameter = static_cast<T*>(args.parameter) + j;
    T* const mean = static_cast<T*>(args.state[0]) + j;
    T* const square = static_cast<T*>(args.state[1]) + j;
    const auto p = load(d, parameter, end - j);
    const auto g = hn::MulAdd(p, decay, load(d, static_cast<const T*>(args.grad) + j, end - j));
    const auto m = hn::MulAdd(load(d, mean, end - j), splat(d, rule.beta1),
                              hn::Mul(g, splat(d, 1 - rule.beta1)));
    const auto v = hn::MulAdd(load(d, square, end - j), splat(d, rule.beta2),
                              hn::Mul(hn::Mul(g, g), splat(d, 1 - rule.beta2)));
    const auto direction = hn::Div(m, hn::MulAdd(hn::Sqrt(v), unbias, splat(d, rule.eps)));
    store(d, hn::NegMulAdd(direction, step_size, hn::Mul(p, shrink)), parameter, end - j);
    store(d, m, mean, end - j);
    store(d, v, square, end - j);
  }
}

template <class T>
void update_run(const UpdateArgs<SgdRule> args, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  const auto lr = splat(d, args.progress[0]);
  const auto momentum = splat(d, args.rule.momentum);
  const auto decay = splat(d, args.rule.weight_decay);
  for (std::int64_t j = begin; j < end; j += kLanes<Tag<T>>) {
    T* const parameter = static_cast<T*>(args.parameter) + j;
    const auto p = load(d, parameter, end - j);
    auto g = hn::MulAdd(p, decay, load(d, static_cast<const T*>(args.grad) + j, end - j));
    if (args.state[0] != nullptr) {
      T* const velocity = static_cast<T*>(args.state[0]) + j;
      const auto v = hn::MulAdd(load(d, velocity, end - j), momentum, g);
      store(d, v, velocity, end - j);
      g = args.rule.nesterov ? hn::MulAdd(v, momentum, g) : v;
    }
    store(d, hn::NegMulAdd(g, lr, p), parameter, end - j);
  }
}

template <class Rule>
void update_all(const UpdateArgs<Rule>& args) {
  dispatch_float(args.dtype, [&]<class T>() {
    parallel_for(args.count, grain_for(2),
                 [&](std::int64_t begin, std::int64_t end) { update_run<T>(args, begin, end); });
  });
}

}  // namespace

void adam_kernel(const UpdateArgs<AdamRule>& args) { update_all(args); }
void sgd_kernel(const UpdateArgs<SgdRule>& args) { update_all(args); }

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(adam_kernel);
HWY_EXPORT(sgd_kernel);

void update(const Context& /*context*/, const UpdateArgs<AdamRule>& args) {
  HWY_DYNAMIC_DISPATCH(adam_kernel)(args);
}

void update(const Context& /*context*/, const UpdateArgs<SgdRule>& args) {
  HWY_DYNAMIC_DISPATCH(sgd_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
