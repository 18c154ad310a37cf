// Internal, for .cu files: loads that widen and stores that round.
//
// A load has two steps, load_raw() and widened(), so that several can be in flight at once.
#pragma once

#include <nearhop/engine/gpu/format.h>

#include <bit>

namespace nearhop::gpu {

namespace detail {

__device__ __forceinline__ float widen_bfloat16(std::uint32_t pair, int which) {
  return std::bit_cast<float>(which == 0 ? pair << 16U : pair & 0xFFFF'0000U);
}

__device__ __forceinline__ float widen_float16(std::uint32_t pair, int which) {
  return vendor::widen_float16(static_cast<std::uint16_t>(which == 0 ? pair : pair >> 16U));
}

// A GPU may convert integers far more slowly than it adds floats. So the value, made positive,
// becomes the low byte of a float whose last place is 1.
__device__ __forceinline__ float widen_int8(std::uint32_t four, int which) {
  constexpr float kBase = 0x1p23F;
  const std::uint32_t bits =
      vendor::with_low_byte(std::bit_cast<std::uint32_t>(kBase), four ^ 0x8080'8080U, which);
  return std::bit_cast<float>(bits) - (kBase + 128);
}

// Each in the low half of a word.
template <int N>
__device__ __forceinline__ Pack<std::uint32_t, N> to_halves(Format<float> format,
                                                            const Pack<float, N>& values) {
  using Words = Pack<std::uint32_t, N>;
  if (format.is_bfloat16()) return Words::of([&](int i) { return vendor::to_bfloat16(values[i]); });
  return Words::of([&](int i) { return vendor::to_float16(values[i]); });
}

}  // namespace detail

/// N neighbouring values as they lay in memory, where each had at most kMost bytes.
template <class T, int N, int kLeastSize = kDownToHalf, int kMost = kMostSize<T, N>>
class Raw {
  static constexpr int kLeast = Format<T, kLeastSize>::kLeast;
  static_assert(kLeast <= kMost);

  template <int kSize>
  static constexpr int kWords = std::max<int>(N * kSize / sizeof(T), 1);
  using Words = Pack<T, kWords<kMost>>;

 public:
  Raw() = default;
  /// Zeros, unless they are wanted.
  __device__ __forceinline__ explicit Raw(StoredPointer<const T, kLeastSize> from,
                                          bool is_wanted = true)
      : format_(from.format) {
    if (is_wanted) words_ = read<kMost>(from.address);
  }

  constexpr unsigned size() const { return format_.size(); }

  /// Zeros, unless `keeps`.
  __device__ __forceinline__ Raw kept_if(bool keeps) const {
    Raw kept = *this;
    kept.words_ = Words::of([&](int i) { return keeps ? words_[i] : 0; });
    return kept;
  }

  template <int kSize = kMost>
  __device__ __forceinline__ Pack<T, N> widened() const {
    if constexpr (kSize > kLeast) {
      if (format_.size() != kSize) return widened<kSize / 2>();
    }
    using Values = Pack<T, N>;
    if constexpr (kSize == sizeof(T)) {
      return words_;
    } else if constexpr (kSize == 1) {
      return Values::of([&](int i) { return detail::widen_int8(word(i / 4), i % 4); });
    } else {
      return format_.is_bfloat16()
                 ? Values::of([&](int i) { return detail::widen_bfloat16(word(i / 2), i % 2); })
                 : Values::of([&](int i) { return detail::widen_float16(word(i / 2), i % 2); });
    }
  }

 private:
  // Each branch sets all the words, or AMD's compiler would keep them in memory.
  template <int kSize>
  __device__ __forceinline__ Words read(const std::byte* from) const {
    if constexpr (kSize > kLeast) {
      if (format_.size() != kSize) return read<kSize / 2>(from);
    }
    if constexpr (N * kSize < sizeof(T)) {
      using Bits = std::conditional_t<N * kSize == 1, std::uint8_t, std::uint16_t>;
      return {std::bit_cast<T>(std::uint32_t{*reinterpret_cast<const Bits*>(from)})};
    } else {
      const auto some = load<kWords<kSize>>(reinterpret_cast<const T*>(from));
      return Words::of([&](int i) { return i < kWords<kSize> ? some[i % kWords<kSize>] : 0; });
    }
  }

  __device__ __forceinline__ std::uint32_t word(int i) const {
    return std::bit_cast<std::uint32_t>(words_[i]);
  }

  Words words_{};
  Format<T, kLeastSize> format_;
};

/// For the matrix that a kernel gathers from, whose packs have at most kPackBytes.
template <int N, class T, int kLeastSize>
__device__ __forceinline__ Raw<T, N, kLeastSize> load_raw(StoredPointer<const T, kLeastSize> from,
                                                          bool is_wanted = true) {
  return Raw<T, N, kLeastSize>(from, is_wanted);
}

/// Zeros, if the matrix is absent.
template <int N, class T, class Row>
__device__ __forceinline__ Raw<T, N> load_raw_if_any(StoredRows<const T> rows, Row row, int col) {
  return load_raw<N>(rows[row] + col, rows.exists());
}

/// For any other matrix, whose packs may take several instructions.
template <int N, class T, int kLeastSize>
__device__ __forceinline__ auto load_raw_wide(StoredPointer<const T, kLeastSize> from) {
  return Raw<T, N, kLeastSize, sizeof(T)>(from);
}

/// Waits for the values.
template <int N, class T, int kLeastSize>
__device__ __forceinline__ Pack<T, N> load(StoredPointer<const T, kLeastSize> from) {
  return load_raw_wide<N>(from).widened();
}

/// Rounds to the nearest, and ties to even.
template <class T, int N>
__device__ __forceinline__ void store(StoredPointer<T> to, const Pack<T, N>& values) {
  if (to.format.size() == sizeof(T)) return store(reinterpret_cast<T*>(to.address), values);
  if constexpr (std::is_same_v<T, float>) {
    const Pack<std::uint32_t, N> halves = detail::to_halves(to.format, values);
    if constexpr (N == 1) {
      *reinterpret_cast<std::uint16_t*>(to.address) = static_cast<std::uint16_t>(halves[0]);
    } else {
      const auto pair = [&](int i) { return halves[2 * i] | halves[2 * i + 1] << 16U; };
      store(reinterpret_cast<std::uint32_t*>(to.address), Pack<std::uint32_t, N / 2>::of(pair));
    }
  }
}

template <class T>
__device__ __forceinline__ void store(StoredPointer<T> to, T value) {
  store(to, Pack<T, 1>{value});
}

/// What store() would leave in memory.
template <class T, int N>
__device__ __forceinline__ Pack<T, N> as_stored(Format<T> format, const Pack<T, N>& values) {
  if constexpr (std::is_same_v<T, float>) {
    if (format.size() != sizeof(T)) {
      const Pack<std::uint32_t, N> halves = detail::to_halves(format, values);
      return Pack<T, N>::of([&](int i) {
        return format.is_bfloat16() ? detail::widen_bfloat16(halves[i], 0)
                                    : detail::widen_float16(halves[i], 0);
      });
    }
  }
  return values;
}

}  // namespace nearhop::gpu
