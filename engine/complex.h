// Lets Tensor::of(), data() and to_vector() take std::complex. It is apart because <complex> brings
// the standard streams with it.
#pragma once

#include <nearhop/engine/dtype.h>

#include <complex>

namespace nearhop {

template <>
constexpr DType dtype_of<std::complex<float>>() {
  return DType::kComplex64;
}

template <>
constexpr DType dtype_of<std::complex<double>>() {
  return DType::kComplex128;
}

}  // namespace nearhop
