#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sorting/scatter.h>

#include <cstring>
#include <numeric>

namespace nearhop {
namespace cpu {
namespace {

// Beyond this many values, a scattered one is worth asking for early.
constexpr std::int64_t kMostUnprefetched = 1 << 18;

template <class T, class Index>
void reorder_range(const void* values, const Index* order, std::int64_t count, Direction direction,
                   void* result, std::int64_t begin, std::int64_t end) {
  const auto* const from = static_cast<const T*>(values);
  auto* const to = static_cast<T*>(result);
  const auto move_all = [=](const T* scattered, const auto& move) {
    for_each_batch(begin, end, [=]<int kSize>(std::int64_t first) {
      constexpr std::int64_t kAhead = 64;
      if (count > kMostUnprefetched && first + kAhead + kSize <= count) {
        for (int i = 0; i < kSize; ++i) __builtin_prefetch(scattered + order[first + kAhead + i]);
      }
      move.template operator()<kSize>(first);
    });
  };
  if (direction == Direction::kForward) {
    return move_all(from, [=]<int kSize>(std::int64_t first) {
      for (int i = 0; i < kSize; ++i)
        std::memcpy(to + first + i, from + order[first + i], sizeof(T));
    });
  }
  move_all(to, [=]<int kSize>(std::int64_t first) {
    std::array<T*, kSize> place{};
    for (int i = 0; i < kSize; ++i) place[i] = to + order[first + i];
    for (int i = 0; i < kSize; ++i) std::memcpy(place[i], from + first + i, sizeof(T));
  });
}

Tensor reorder(const Context& /*context*/, const Tensor& values, const Tensor& order,
               Direction direction) {
  const std::int64_t count = order.numel();
  const Tensor packed = values.is_contiguous() ? values : values.detach().contiguous();
  Tensor result = Tensor::empty({{count}, values.dtype()});
  const void* const from = packed.matrix().data;
  void* const to = result.mutable_matrix().data;
  // Threads that scatter into a small array would only pass its cache lines back and forth.
  const std::int64_t grain = grain_for(1) * (direction == Direction::kForward ? 1 : 4);
  dispatch_index(order.dtype(), [&]<class Index>() {
    const auto move =
        dispatch_bits(values.dtype(), []<class T>() { return &reorder_range<T, Index>; });
    parallel_for(count, grain,
                 [=, other = order.data<Index>()](std::int64_t begin, std::int64_t end) {
                   move(from, other, count, direction, to, begin, end);
                 });
  });
  return result;
}

void count_up(const Context& /*context*/, std::int64_t first, Tensor& out) {
  dispatch_index(out.dtype(), [&]<class Index>() {
    auto* const numbers = out.mutable_data<Index>();
    std::iota(numbers, numbers + out.numel(), static_cast<Index>(first));
  });
}

}  // namespace
}  // namespace cpu

Tensor permute(const Tensor& values, const Tensor& order) {
  if (!order.defined()) return values.contiguous();
  return NEARHOP_RUN(reorder, Context::current(order.device()), values, order, Direction::kForward);
}

Tensor unpermute(const Tensor& values, const Tensor& order) {
  if (!order.defined()) return values.contiguous();
  return NEARHOP_RUN(reorder, Context::current(order.device()), values, order, Direction::kInverse);
}

Tensor inverse_of(const Tensor& order) {
  return order.defined() ? unpermute(counting(order.spec(), order.device()), order) : Tensor();
}

Tensor counting(const TensorSpec& spec, Device device, std::int64_t first) {
  Tensor numbers = Tensor::empty(spec, device);
  NEARHOP_RUN(count_up, Context::current(device), first, numbers);
  return numbers;
}

}  // namespace nearhop
