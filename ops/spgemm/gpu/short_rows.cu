// Rows with few paths: a thread inserts each path into a sorted list in shared memory.
//
// Most lanes of a group would idle on such a row, as on all those of a road network. One thread
// also meets the paths in order, so it makes the sums as it goes.
#include <nearhop/ops/spgemm/gpu/whole_rows.h>

namespace nearhop::gpu::product {
namespace {

constexpr int kMergingThreads = 128;

// The threads' lists are interleaved, so that no two lanes ever want the same bank.
template <class T>
struct Interleaved {
  __device__ __forceinline__ T& operator[](int i) const { return first[i * kMergingThreads]; }
  T* first;
};

template <class T>
struct MergeRows {
  __device__ __forceinline__ void operator()(std::int64_t block) const {
    const std::int64_t index = block * kMergingThreads + thread_in_block();
    if (index >= list.size) return;
    const std::int64_t dst = list.rows[index];
    auto* const lists = shared_memory<NodeId>();
    const Interleaved<NodeId> columns{lists + thread_in_block()};
    const Interleaved<T> sums{reinterpret_cast<T*>(lists + capacity * kMergingThreads) +
                              thread_in_block()};
    const bool adds = weight != nullptr;

    int size = 0;
    paths.each_in_order(dst, [&](std::int64_t a_edge, std::int64_t b_edge) {
      const NodeId column = paths.b.src[b_edge];
      const T term = adds ? weights.of_a(a_edge) * weights.of_b(b_edge) : 0;
      int place = size;
      while (place > 0 && columns[place - 1] >= column) --place;
      if (place == size || columns[place] != column) {
#pragma unroll 1
        for (int i = size++; i > place; --i) {
          columns[i] = columns[i - 1];
          if (adds) sums[i] = sums[i - 1];
        }
        columns[place] = column;
        if (adds) sums[place] = 0;
      }
      if (adds) sums[place] += term;
    });

    if (target.counts()) {
      target.of(dst) = size;
      return;
    }
    const std::int64_t first = target.of(dst);
    for (int i = 0; i < size; ++i) {
      target.src[first + i] = columns[i];
      if (adds) weight[first + i] = sums[i];
    }
  }

  Paths paths;
  FactorWeights<T> weights;
  RowList list;
  int capacity;
  Target target;
  T* weight;
};

template <class T>
void merge_rows(const Factors& factors, RowList list, int capacity, const Target& target,
                T* weight) {
  const std::int64_t entry_bytes = sizeof(NodeId) + (weight != nullptr ? sizeof(T) : 0);
  for_each_block<kMergingThreads>(
      factors.context(), ceil_div(list.size, kMergingThreads),
      kMergingThreads * capacity * entry_bytes,
      MergeRows<T>{factors.paths(), FactorWeights<T>(factors.operands()), list, capacity, target,
                   weight});
}

}  // namespace

void run_short_rows(const Factors& factors, const Bins& bins, const Target& target, void* weight) {
  dispatch_float(factors.operands().dtype, [&]<class T>() {
    merge_rows(factors, bins[Bin::kShort], kMaxShortRow, target, static_cast<T*>(weight));
    merge_rows(factors, bins[Bin::kVeryShort], kMaxVeryShortRow, target, static_cast<T*>(weight));
  });
}

}  // namespace nearhop::gpu::product
