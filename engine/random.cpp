#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>

#include <atomic>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace nearhop {
namespace {

std::atomic<std::uint64_t> current_seed{0};
std::atomic<std::uint64_t> keys_drawn{0};
thread_local RandomScope* innermost_random_scope = nullptr;

template <class Draw>
Tensor generate(const TensorSpec& spec, const Draw& draw) {
  Tensor result = Tensor::empty(spec);
  dispatch_float(spec.dtype, [&]<class T>() {
    T* const out = result.mutable_data<T>();
    parallel_each(result.numel(), 4, [&](std::int64_t i) { out[i] = static_cast<T>(draw(i)); });
  });
  return result;
}

}  // namespace

// Box-Muller, on the two halves of one draw.
double RandomKey::normal(std::uint64_t counter) const {
  const std::uint64_t draw = bits(counter);
  const double radius = (static_cast<double>(draw >> 32U) + 0.5) * 0x1p-32;
  const double angle = static_cast<double>(draw & 0xFFFFFFFFU) * 0x1p-32;
  return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi * angle);
}

void manual_seed(std::uint64_t seed) { set_random_state({.seed = seed}); }

RandomState random_state() { return {current_seed, keys_drawn}; }

void set_random_state(RandomState state) {
  executor::Recorder::forbid("sets the random state; do that before run()");
  current_seed = state.seed;
  keys_drawn = state.keys_drawn;
}

RandomKey next_random_key() {
  executor::Recorder::forbid(
      "draws random numbers, which each run would repeat; draw them in a step_input()");
  if (innermost_random_scope != nullptr)
    return innermost_random_scope->key_.fork(innermost_random_scope->keys_drawn_++);
  return RandomKey(current_seed).fork(keys_drawn++);
}

RandomScope::RandomScope(RandomKey key) : key_(key), outer_(innermost_random_scope) {
  executor::Recorder::forbid("opens a RandomScope; open it around run()");
  innermost_random_scope = this;
}

RandomScope::~RandomScope() { innermost_random_scope = outer_; }

Tensor random_uniform(const TensorSpec& spec, double low, double high, RandomKey key) {
  return generate(spec, [&](std::int64_t i) { return low + (high - low) * key.uniform(i); });
}

Tensor random_normal(const TensorSpec& spec, RandomKey key) {
  return generate(spec, [&](std::int64_t i) { return key.normal(i); });
}

Tensor random_permutation(std::int64_t count, RandomKey key) {
  require(count <= std::numeric_limits<std::int32_t>::max(), "random_permutation",
          "count must fit in int32, found {}", count);
  Tensor result = Tensor::empty({{count}, DType::kInt32});
  auto* const order = result.mutable_data<std::int32_t>();
  for (std::int32_t i = 0; i < count; ++i) {
    order[i] = i;
    std::swap(order[i], order[key.below(i, i + 1)]);
  }
  return result;
}

}  // namespace nearhop
