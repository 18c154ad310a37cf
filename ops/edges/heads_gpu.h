// Internal, for .cu files: a lane group for each head, which takes dot products over its columns.
#pragma once

#include <nearhop/engine/gpu/stored.h>
#include <nearhop/graph/gpu/walk.h>

namespace nearhop::gpu {

template <class T>
using PerEdge = Pack<T, kBatchEdges>;

/// The i-th is the one value of read(i). All are asked for before any is widened.
template <class T, class Read>
__device__ __forceinline__ PerEdge<T> widened_batch(const Read& read) {
  decltype(read(0)) raw[kBatchEdges];
#pragma unroll
  for (int i = 0; i < kBatchEdges; ++i) raw[i] = read(i);
  return PerEdge<T>::of([&](int i) { return raw[i].widened()[0]; });
}

/// The logarithm of the size of the group for dot products over `width` columns. More lanes than
/// read a cache line together would only add shuffles.
inline int dot_group_bits(std::int64_t width, int pack, DType dtype) {
  constexpr std::int64_t kLineBytes = 128;
  const auto pack_bytes = static_cast<std::int64_t>(pack * size_of(dtype));
  return bits_for(lanes_for(std::min(width / pack, kLineBytes / pack_bytes)));
}

template <class T, int N>
class HeadLanes {
 public:
  __device__ __forceinline__ explicit HeadLanes(int group_bits) : group(1 << group_bits) {}

  /// Gives all lanes, for each edge of the batch, a total over the head's `width` columns: for each
  /// pack, add(total, at_dst(col), at_edge(edge, col)), with those two widened(). The edges share
  /// each round of shuffles.
  template <class AtDst, class AtEdge, class Add>
  __device__ __forceinline__ PerEdge<T> totals(const Batch& batch, int head, int width,
                                               const AtDst& at_dst, const AtEdge& at_edge,
                                               const Add& add) const {
    PerEdge<T> sums{};
#pragma unroll 1
    for (int col = head * width + group.rank() * N; col < (head + 1) * width;
         col += group.size() * N) {
      const auto raw_shared = at_dst(col);
      decltype(at_edge(batch.edges[0], col)) own[kBatchEdges];
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) own[i] = at_edge(batch.edges[i], col);
      const auto shared = raw_shared.widened();
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) sums[i] = add(sums[i], shared, own[i].widened());
    }
    return group.sum(sums);
  }

  /// The totals that are dot products.
  template <class AtDst, class AtEdge>
  __device__ __forceinline__ PerEdge<T> dots(const Batch& batch, int head, int width,
                                             const AtDst& at_dst, const AtEdge& at_edge) const {
    return totals(
        batch, head, width, at_dst, at_edge,
        [](T total, const Pack<T, N>& a, const Pack<T, N>& b) { return add_dot(total, a, b); });
  }

  /// Calls use(edge, i-th value of each of `values`) once for each edge, from as many lanes at once
  /// as the group has.
  template <class Use, class... Values>
  __device__ __forceinline__ void hand_out(const Batch& batch, const Use& use,
                                           const Values&... values) const {
#pragma unroll 1
    for (int own = group.rank(); own < batch.count; own += group.size()) {
      const auto pick = [own](const auto& of_edge) {
        // An array that is indexed by a variable would leave the registers.
        auto picked = of_edge(0);
#pragma unroll
        for (int i = 1; i < kBatchEdges; ++i) picked = i == own ? of_edge(i) : picked;
        return picked;
      };
      use(Edge{pick([&](int i) { return batch.edges[i].position; }),
               pick([&](int i) { return batch.edges[i].number; }),
               pick([&](int i) { return batch.edges[i].src; })},
          pick([&values](int i) { return values[i]; })...);
    }
  }

  const LaneGroup group;
};

}  // namespace nearhop::gpu
