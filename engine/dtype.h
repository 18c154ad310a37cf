// Element types, and the bridge from a run-time DType to a template parameter.
#pragma once

#include <nearhop/engine/half.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace nearhop {

/// Complex values can be stored and copied, and only nearhop::blas computes on them.
enum class DType : std::uint8_t {
  kBool,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kInt8,
  kComplex64,
  kComplex128,
};

std::string to_string(DType dtype);
std::size_t size_of(DType dtype);
/// Whether it is one of the four real floating types.
bool is_floating(DType dtype);

constexpr bool is_half(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

constexpr bool is_complex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return DType::kInt8;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::kInt64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else {
    static_assert(std::is_same_v<T, double>, "not a tensor element type");
    return DType::kFloat64;
  }
}

/// The type in which kernels compute on values stored as T.
template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType accumulator_of(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

[[noreturn]] void throw_unsupported(DType dtype, const char* expected);

/// Each dispatch_* calls `body.template operator()<T>()` with the C++ type of `dtype`.
template <class Body>
decltype(auto) dispatch_float(DType dtype, Body body) {
  if (dtype == DType::kFloat32) return body.template operator()<float>();
  if (dtype == DType::kFloat64) return body.template operator()<double>();
  throw_unsupported(dtype, "float32 or float64");
}

template <class Body>
decltype(auto) dispatch_half(DType dtype, Body body) {
  if (dtype == DType::kFloat16) return body.template operator()<Float16>();
  if (dtype == DType::kBFloat16) return body.template operator()<BFloat16>();
  throw_unsupported(dtype, "float16 or bfloat16");
}

template <class Body>
decltype(auto) dispatch_real(DType dtype, Body body) {
  if (!is_floating(dtype)) throw_unsupported(dtype, "float16, bfloat16, float32 or float64");
  return is_half(dtype) ? dispatch_half(dtype, body) : dispatch_float(dtype, body);
}

template <class Body>
decltype(auto) dispatch_index(DType dtype, Body body) {
  if (dtype == DType::kInt32) return body.template operator()<std::int32_t>();
  if (dtype == DType::kInt64) return body.template operator()<std::int64_t>();
  throw_unsupported(dtype, "int32 or int64");
}

/// Every type but the complex ones.
template <class Body>
decltype(auto) dispatch_any(DType dtype, Body body) {
  if (is_complex(dtype)) throw_unsupported(dtype, "a real type");
  if (dtype == DType::kBool) return body.template operator()<bool>();
  if (dtype == DType::kInt8) return body.template operator()<std::int8_t>();
  return is_floating(dtype) ? dispatch_real(dtype, body) : dispatch_index(dtype, body);
}

struct TwoWords {
  std::uint64_t low;
  std::uint64_t high;
};

/// For code that moves elements without reading them: T is plain bits of their size.
template <class Body>
decltype(auto) dispatch_bits(DType dtype, Body body) {
  switch (size_of(dtype)) {
    case 1:
      return body.template operator()<std::uint8_t>();
    case 2:
      return body.template operator()<std::uint16_t>();
    case 4:
      return body.template operator()<std::uint32_t>();
    case 8:
      return body.template operator()<std::uint64_t>();
    default:
      return body.template operator()<TwoWords>();
  }
}

}  // namespace nearhop
