// Internal, for .cu files: matrices that are computed as T, whatever their type in memory.
//
// A kernel for float also reads and writes float16 and bfloat16, and may read int8. The type is an
// argument of the launch, so all lanes take the same branch and no kernel is compiled for each
// type.
#pragma once

#include <nearhop/engine/gpu/pack.h>
#include <nearhop/engine/gpu/row_pointer.h>

#include <algorithm>

namespace nearhop::gpu {

/// The size of the narrowest type that a matrix may have.
inline constexpr int kDownToHalf = 2;
inline constexpr int kDownToInt8 = 1;

/// The size of the widest type of which a lane moves N values with one instruction.
template <class T, int N>
inline constexpr int kMostSize = std::min<int>(sizeof(T), kPackBytes / N);

/// The classes below are made from this, or from anything else with these two members.
template <class Void>
struct Typed {
  BasicMatrixRef<Void> matrix;
  DType dtype;
};

template <class T, int kLeastSize = kDownToHalf>
class Format {
 public:
  static constexpr int kLeast = std::is_same_v<T, float> ? kLeastSize : sizeof(T);

  Format() = default;
  /// Throws unless a kernel for T can take the matrix. An absent one counts as T.
  template <class Matrix>
  explicit Format(const Matrix& of) {
    if (of.matrix.data == nullptr || of.dtype == dtype_of<T>()) return;
    if (!(is_half(of.dtype) && kLeast <= 2) && !(of.dtype == DType::kInt8 && kLeast == 1)) {
      throw_unsupported(of.dtype, kLeast <= 2 ? "float16, bfloat16 or float32" : "float64");
    }
    size_ = static_cast<unsigned>(size_of(of.dtype));
    is_bfloat16_ = of.dtype == DType::kBFloat16 ? 1 : 0;
  }

  constexpr unsigned size() const { return kLeast == sizeof(T) ? sizeof(T) : size_; }
  constexpr bool is_bfloat16() const { return is_bfloat16_ != 0; }

  /// Calls body(this format, as a constant) from a place of its own for each size that packs of N
  /// can have, and for whole packs of halves each type. A hot loop that goes there, on rows that
  /// are in_format() that, is compiled for each with no branch left.
  template <int N, int kSize = kMostSize<T, N>, class Body>
  __device__ __forceinline__ void specialize(const Body& body) const {
    if constexpr (kSize > kLeast) {
      if (size_ != kSize) return specialize<N, kSize / 2>(body);
    }
    if constexpr (kSize == 2 && N * kSize == kPackBytes) {
      is_bfloat16() ? body(Format(kSize, 1)) : body(Format(kSize, 0));
    } else {
      body(Format(kSize, is_bfloat16_));
    }
  }

 private:
  constexpr Format(unsigned size, unsigned is_bfloat16) : size_(size), is_bfloat16_(is_bfloat16) {}

  // Whole words, which an instruction can take straight from the kernel's arguments.
  unsigned size_ = sizeof(T);
  unsigned is_bfloat16_ = 0;
};

/// Stands in for a T*, or a const T*.
template <class T, int kLeastSize = kDownToHalf>
struct StoredPointer {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;

  __device__ __forceinline__ StoredPointer operator+(std::int64_t elements) const {
    return {address + elements * format.size(), format};
  }

  Byte* address;
  Format<std::remove_const_t<T>, kLeastSize> format;
};

/// Stands in for a MatrixRef.
template <class T, int kLeastSize = kDownToHalf>
class StoredMatrix {
  using Pointer = StoredPointer<T, kLeastSize>;

 public:
  template <class Matrix>
  StoredMatrix(const Matrix& of)  // NOLINT(*explicit*)
      : first_{static_cast<decltype(Pointer::address)>(of.matrix.data),
               decltype(Pointer::format)(of)},
        ld_(of.matrix.ld) {}

  constexpr bool exists() const { return first_.address != nullptr; }
  constexpr auto format() const { return first_.format; }

  __device__ __forceinline__ StoredMatrix in_format(decltype(Pointer::format) format) const {
    StoredMatrix known = *this;
    known.first_.format = format;
    return known;
  }

  __device__ __forceinline__ Pointer at(std::int64_t row, std::int64_t col) const {
    return first_ + (row * ld_ + col);
  }

 private:
  Pointer first_;
  std::int64_t ld_;
};

/// Stands in for a RowPointer.
template <class T, int kLeastSize = kDownToHalf>
class StoredRows {
  using Pointer = StoredPointer<T, kLeastSize>;

 public:
  template <class Matrix>
  StoredRows(const Matrix& of)  // NOLINT(*explicit*)
      : format_(of), bytes_(decltype(of.matrix){of.matrix.data, of.matrix.ld * format_.size()}) {}

  constexpr bool exists() const { return bytes_.exists(); }
  constexpr auto format() const { return format_; }

  __device__ __forceinline__ StoredRows in_format(decltype(Pointer::format) format) const {
    StoredRows known = *this;
    known.format_ = format;
    return known;
  }

  template <class Row>
  __device__ __forceinline__ Pointer operator[](Row row) const {
    return {bytes_[row], format_};
  }

  __device__ __forceinline__ StoredRows from_column(int col) const {
    StoredRows rest = *this;
    rest.bytes_ = bytes_.from_column(static_cast<int>(col * format_.size()));
    return rest;
  }

 private:
  decltype(Pointer::format) format_;
  RowPointer<std::remove_pointer_t<decltype(Pointer::address)>> bytes_;
};

/// Whether each row starts on a boundary of packs of `count` values.
template <class Matrix>
bool holds_packs(const Matrix& of, int count) {
  const auto size = static_cast<std::int64_t>(size_of(of.dtype));
  const std::int64_t bytes = std::min<std::int64_t>(count * size, kPackBytes);
  return reinterpret_cast<std::intptr_t>(of.matrix.data) % bytes == 0 &&
         of.matrix.ld * size % bytes == 0;
}

inline constexpr int kHalvesPerPack = kPackBytes / 2;

/// dispatch_packs(), for matrices that tell their types. T is the accumulator of `dtype`, which is
/// that of the main input. A kernel whose speed is worth more copies of it gives a kWidest of 8 or
/// 16, and then gets such packs of the types in which they have at most kPackBytes.
template <int kWidest = kFloatsPerPack, class Body, class... Matrices>
void dispatch_stored(DType dtype, std::int64_t run, const Body& body, const Matrices&... matrices) {
  if constexpr (kWidest == 1) {
    dispatch_float(accumulator_of(dtype), [&]<class T>() { body.template operator()<T, 1>(); });
  } else if (kWidest * size_of(dtype) <= kPackBytes && run % kWidest == 0 &&
             (holds_packs(matrices, kWidest) && ...)) {
    body.template operator()<float, kWidest>();
  } else {
    dispatch_stored<(kWidest > kFloatsPerPack ? kWidest / 2 : 1)>(dtype, run, body, matrices...);
  }
}

/// The matrix as one of Words that each hold so many of its values.
template <class Void>
BasicMatrixRef<Void> in_words(BasicMatrixRef<Void> matrix, int values) {
  return {matrix.data, matrix.ld / values};
}

/// For copies that keep every bit: calls `body.template operator()<Word>(values)`, where a Word is
/// as many of the `cols` values of a row as a lane can move at once.
template <class Body, class Matrix, class Other>
void dispatch_words(std::int64_t cols, const Body& body, const Matrix& from, const Other& to) {
  const auto values = static_cast<int>(kPackBytes / size_of(to.dtype));
  if (cols % values == 0 && holds_packs(from, values) && holds_packs(to, values)) {
    return body.template operator()<Pack<std::uint32_t, kPackBytes / 4>>(values);
  }
  dispatch_bits(to.dtype, [&]<class Word>() { body.template operator()<Word>(1); });
}

}  // namespace nearhop::gpu
