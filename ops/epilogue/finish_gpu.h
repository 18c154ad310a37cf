// Internal, for .cu files: the epilogue, on results that are still in registers.
#pragma once

#include <nearhop/engine/gpu/stored.h>
#include <nearhop/ops/epilogue/dropout_hash.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop::gpu {

/// The same mask as the CPU's.
template <class T>
class DropoutMask {
 public:
  DropoutMask(double probability, const std::int64_t* key)
      : key_(probability > 0 ? key : nullptr),
        threshold_(static_cast<T>(dropout_hash::threshold(probability))),
        scale_(static_cast<T>(dropout_hash::scale(probability))) {}

  __device__ __forceinline__ bool drops() const { return key_ != nullptr; }
  __device__ __forceinline__ T scale() const { return scale_; }

  /// 0 or scale(), and 1 without dropout.
  __device__ __forceinline__ T factor(std::int64_t row, std::int64_t cols, std::int64_t col) const {
    if (!drops()) return 1;
    const std::int64_t position = dropout_hash::row_position(key_, row, cols) + col;
    return static_cast<T>(dropout_hash::draw(*key_, position)) >= threshold_ ? scale_ : 0;
  }

 private:
  const std::int64_t* key_;
  T threshold_;
  T scale_;
};

/// Each of these passes NaN on.
template <class T, int N>
__device__ __forceinline__ Pack<T, N> activate(Activation activation, const Pack<T, N>& x) {
  using Values = Pack<T, N>;
  switch (activation) {
    case Activation::kRelu:
      return Values::of([&](int i) { return x[i] <= 0 ? 0 : x[i]; });
    case Activation::kLeakyRelu:
      return Values::of(
          [&](int i) { return x[i] <= 0 ? x[i] * static_cast<T>(kLeakySlope) : x[i]; });
    case Activation::kElu:
      return Values::of([&](int i) { return x[i] > 0 ? x[i] : std::expm1(x[i]); });
    case Activation::kSigmoid:
      return Values::of([&](int i) { return 1 / (1 + std::exp(-x[i])); });
    case Activation::kTanh:
      return Values::of([&](int i) { return std::tanh(x[i]); });
    default:
      return x;
  }
}

/// Absent unless it is read.
inline Typed<const void> addend_of(const EpilogueArgs& epilogue, const MutableRows& out) {
  return {epilogue.beta != 0 ? epilogue.addend : MatrixRef{}, out.dtype};
}

inline Typed<const void> bias_of(const EpilogueArgs& epilogue, const MutableRows& out) {
  return {{epilogue.bias}, accumulator_of(out.dtype)};
}

/// Applies an epilogue to packs of a result, and rounds them to the type of `out`.
template <class T, int N>
class Finisher {
 public:
  Finisher(const EpilogueArgs& args, const MutableRows& out)
      : out_(out),
        cols_(out.cols),
        addend_(addend_of(args, out)),
        bias_(static_cast<const T*>(args.bias)),
        alpha_(static_cast<T>(args.alpha)),
        beta_(static_cast<T>(args.beta)),
        mask_(args.dropout, args.dropout_key),
        activation_(args.activation) {}

  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t col,
                                             Pack<T, N> values) const {
    values = values * alpha_;
    if (addend_.exists()) values = values + load<N>(addend_.at(row, col)) * beta_;
    if (bias_ != nullptr) values = values + load<N>(bias_ + col);
    values = activate(activation_, values);
    if (mask_.drops()) {
      values = values * Pack<T, N>::of([&](int i) { return mask_.factor(row, cols_, col + i); });
    }
    store(out_.at(row, col), values);
  }

 private:
  StoredMatrix<T> out_;
  std::int64_t cols_;
  StoredMatrix<const T> addend_;
  const T* bias_;
  T alpha_;
  T beta_;
  DropoutMask<T> mask_;
  Activation activation_;
};

/// dispatch_stored(), for a kernel that ends in a Finisher.
template <int kWidest = kFloatsPerPack, class Body, class... Matrices>
void dispatch_finished(DType dtype, std::int64_t run, const EpilogueArgs& epilogue,
                       const MutableRows& out, const Body& body, const Matrices&... matrices) {
  dispatch_stored<kWidest>(dtype, run, body, out, addend_of(epilogue, out), bias_of(epilogue, out),
                           matrices...);
}

}  // namespace nearhop::gpu
