#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>

#include <cstring>
#include <numeric>

namespace nearhop {
namespace {

template <bool kInverse>
Tensor reorder(const Tensor& values, const Tensor& order) {
  if (!order.defined()) return values.contiguous();
  const std::int64_t count = order.numel();
  Tensor result = Tensor::empty({{count}, values.dtype()});
  const MatrixRef from = values.matrix();
  const MutableMatrixRef to = result.mutable_matrix();
  dispatch_index(order.dtype(), [&]<class Index>() {
    dispatch_bits(values.dtype(), [&]<class T>() {
      const auto* const other = order.data<Index>();
      parallel_each(count, 2, [=](std::int64_t i) {
        constexpr std::int64_t kAhead = 64;
        const Index ahead = other[std::min(i + kAhead, count - 1)];
        __builtin_prefetch(kInverse ? to.row<T>(ahead) : from.row<T>(ahead));
        std::memcpy(to.row<T>(kInverse ? other[i] : i), from.row<T>(kInverse ? i : other[i]),
                    sizeof(T));
      });
    });
  });
  return result;
}

}  // namespace

Tensor permute(const Tensor& values, const Tensor& order) { return reorder<false>(values, order); }
Tensor unpermute(const Tensor& values, const Tensor& order) { return reorder<true>(values, order); }

Tensor inverse_of(const Tensor& order) {
  if (!order.defined()) return {};
  Tensor identity = Tensor::empty(order.spec());
  dispatch_index(order.dtype(), [&]<class Index>() {
    auto* const first = identity.mutable_data<Index>();
    std::iota(first, first + order.numel(), Index{0});
  });
  return unpermute(identity, order);
}

}  // namespace nearhop
