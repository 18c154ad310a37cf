// Internal, for .cu files: what a lane holds of a row while it goes through the edges, and how a
// whole row is written. These are the `finish` of Walk::reduce(), with a slot for each pack.
#pragma once

#include <nearhop/ops/epilogue/finish_gpu.h>
#include <nearhop/ops/spmm/kernels.h>

#include <limits>

namespace nearhop::gpu {

template <class T, int N>
struct WriteSum {
  using State = Pack<T, N>;

  __device__ __forceinline__ void operator()(std::int64_t dst, std::int64_t pack,
                                             State total) const {
    if (is_mean || steps != nullptr) {
      const std::int64_t degree = offsets[dst + 1] - offsets[dst];
      if (steps != nullptr && degree > 0) total = total * load<N>(steps + pack * N);
      if (is_mean) total = total * (1 / static_cast<T>(std::max<std::int64_t>(degree, 1)));
    }
    finish(dst, pack * N, total);
  }

  Finisher<T, N> finish;
  const std::int64_t* offsets = nullptr;  // the graph's, for either of the following
  bool is_mean = false;
  const T* steps = nullptr;  // optional: what 1 stands for in each column
};

/// A plain sum, with no epilogue.
template <class T, int N>
struct WritePlainSum {
  using State = Pack<T, N>;

  __device__ __forceinline__ void operator()(std::int64_t dst, std::int64_t pack,
                                             const State& total) const {
    store(out.at(dst, pack * N), total);
  }

  StoredMatrix<T> out;
};

/// The largest values so far, and the places in their row of the edges that gave them. A minimum is
/// the negated maximum of the negated messages.
template <class T, int N>
struct Largest {
  static constexpr std::int32_t kNowhere = std::numeric_limits<std::int32_t>::max();

  static __device__ __forceinline__ Largest none() {
    return {Pack<T, N>::all(-std::numeric_limits<T>::infinity()),
            Pack<std::int32_t, N>::all(kNowhere)};
  }

  /// The first of equal values wins, and so does the first NaN.
  __device__ __forceinline__ Largest operator+(const Largest& other) const {
    Largest best = *this;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool is_behind = !std::isnan(value[i]) && !(other.value[i] <= value[i]);
      const bool is_ahead = !std::isnan(other.value[i]) && !(value[i] <= other.value[i]);
      if (is_behind || (!is_ahead && other.place[i] < place[i])) {
        best.value[i] = other.value[i];
        best.place[i] = other.place[i];
      }
    }
    return best;
  }

  Pack<T, N> value;
  Pack<std::int32_t, N> place;
};

template <class T, int N>
struct WriteLargest {
  using State = Largest<T, N>;

  __device__ __forceinline__ void operator()(std::int64_t dst, std::int64_t pack,
                                             State best) const {
    const bool is_empty = best.place[0] == State::kNowhere;
    if (winner.data != nullptr) {
      store(winner.row<std::int32_t>(dst) + pack * N,
            is_empty ? Pack<std::int32_t, N>::all(kNoWinner) : best.place);
    }
    finish(dst, pack * N, is_empty ? Pack<T, N>{} : best.value * sign);
  }

  Finisher<T, N> finish;
  MutableMatrixRef winner;
  T sign;
};

}  // namespace nearhop::gpu
