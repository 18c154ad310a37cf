// Internal: what the kernels of kernels.h do to one element, on every back end.
#pragma once

#include <nearhop/ops/blas/kernels.h>

namespace nearhop::blas {

template <class Real>
struct Number {
  static constexpr Number of(const UpdateFactor& factor) {
    const auto* const parts = static_cast<const Real*>(factor.parts);
    if (parts == nullptr) return {static_cast<Real>(factor.real), static_cast<Real>(factor.imag)};
    return {parts[0], factor.has_two_parts ? parts[1] : 0};
  }

  constexpr bool is(Real value) const { return real == value && imag == 0; }

  constexpr Number operator+(Number z) const { return {real + z.real, imag + z.imag}; }
  constexpr Real times(Real x) const { return real * x; }
  /// A real factor scales each part alone, so that an infinite one does not make the other NaN.
  constexpr Number times(Number z) const {
    if (imag == 0) return {real * z.real, real * z.imag};
    return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
  }

  Real real;
  Real imag;
};

/// T is the type of out, or of its two parts.
template <class T, bool kComplex>
class Update {
  using Real = Accumulator<T>;
  using Stored = std::conditional_t<kComplex, Number<Real>, T>;

 public:
  using Value = std::conditional_t<kComplex, Number<Real>, Real>;

  constexpr explicit Update(const UpdateMatrixArgs& args)
      : first_(args.first),
        second_(args.second),
        out_(args.out),
        alpha_(Number<Real>::of(args.alpha)),
        beta_(Number<Real>::of(args.beta)),
        sign_(static_cast<Real>(args.sign)),
        imag_sign_(args.conjugates ? -1 : 1),
        reads_product_(!alpha_.is(0)),
        reads_out_(!beta_.is(0)) {}

  constexpr bool changes_nothing() const { return !reads_product_ && beta_.is(1); }

  constexpr void operator()(std::int64_t row, std::int64_t col) const {
    finish(row, col, reads_product_ ? scaled(product(row, col)) : Value{});
  }

  // Its three steps. A loop over one of them has few enough cases to be vectorised for each.
  constexpr bool reads_product() const { return reads_product_; }

  constexpr Value product(std::int64_t row, std::int64_t col) const {
    if constexpr (kComplex) {
      Value z{};
      if (first_.data != nullptr) z = first_.row<Value>(row)[col];
      if (second_.data != nullptr) {
        const Value other = second_.row<Value>(row)[col];
        z = z + Value{-sign_ * other.imag, sign_ * other.real};
      }
      return {z.real, imag_sign_ * z.imag};
    } else {
      return first_.row<Real>(row)[col];
    }
  }

  constexpr Value scaled(Value value) const { return alpha_.times(value); }

  constexpr void finish(std::int64_t row, std::int64_t col, Value value) const {
    Stored& out = out_.row<Stored>(row)[col];
    out = static_cast<Stored>(reads_out_ ? value + beta_.times(static_cast<Value>(out)) : value);
  }

 private:
  MatrixRef first_;
  MatrixRef second_;
  MutableMatrixRef out_;
  Number<Real> alpha_;
  Number<Real> beta_;
  Real sign_;
  Real imag_sign_;
  bool reads_product_;
  bool reads_out_;
};

/// Calls body.template operator()<Update<...>>() for an out of `dtype`.
template <class Body>
void dispatch_update(DType dtype, const Body& body) {
  if (dtype == DType::kComplex64) return body.template operator()<Update<float, true>>();
  if (dtype == DType::kComplex128) return body.template operator()<Update<double, true>>();
  dispatch_real(dtype, [&]<class T>() { body.template operator()<Update<T, false>>(); });
}

/// Whether from[i] breaks a rule of ShiftIndicesArgs.
template <class Index>
constexpr bool is_bad_index(const ShiftIndicesArgs& args, std::int64_t i) {
  const auto* const from = static_cast<const Index*>(args.from);
  const std::int64_t least = -args.shift;
  const std::int64_t most = args.most - args.shift;
  if (from[i] < least || from[i] > most) return true;
  if (!args.are_offsets) return false;
  return (i == 0 ? from[i] != least : from[i] < from[i - 1]) ||
         (i + 1 == args.count && from[i] != most);
}

/// Without overflow, for an index that has yet to be checked.
template <class To, class From>
constexpr To shifted(From index, std::int64_t shift) {
  return static_cast<To>(static_cast<std::uint64_t>(index) + static_cast<std::uint64_t>(shift));
}

}  // namespace nearhop::blas
