// Internal, for .cu files: the epilogue, on results that are still in registers.
#pragma once

#include <nearhop/engine/gpu/pack.h>
#include <nearhop/ops/epilogue/dropout_hash.h>
#include <nearhop/ops/epilogue/kernels.h>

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

/// Applies an epilogue to packs of a result, and writes them out.
template <class T, int N>
class Finisher {
 public:
  Finisher(const EpilogueArgs& args, MutableMatrixRef out, std::int64_t cols)
      : out_(out),
        cols_(cols),
        addend_(args.beta != 0 ? args.addend : MatrixRef{}),
        bias_(static_cast<const T*>(args.bias)),
        alpha_(static_cast<T>(args.alpha)),
        beta_(static_cast<T>(args.beta)),
        mask_(args.dropout, args.dropout_key),
        activation_(args.activation) {}

  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t col,
                                             Pack<T, N> values) const {
    values = values * alpha_;
    if (addend_.data != nullptr) values = values + load<N>(addend_.row<T>(row) + col) * beta_;
    if (bias_ != nullptr) values = values + load<N>(bias_ + col);
    values = activate(activation_, values);
    if (mask_.drops()) {
      values = values * Pack<T, N>::of([&](int i) { return mask_.factor(row, cols_, col + i); });
    }
    store(out_.row<T>(row) + col, values);
  }

 private:
  MutableMatrixRef out_;
  std::int64_t cols_;
  MatrixRef addend_;
  const T* bias_;
  T alpha_;
  T beta_;
  DropoutMask<T> mask_;
  Activation activation_;
};

/// dispatch_packs(), for a kernel that also has an epilogue's tensors to read.
template <class Body, class... Matrices>
void dispatch_packs(DType dtype, std::int64_t run, const EpilogueArgs& epilogue, const Body& body,
                    Matrices... matrices) {
  dispatch_packs(dtype, run, body, epilogue.addend, MatrixRef{epilogue.bias}, matrices...);
}

}  // namespace nearhop::gpu
