// Element types, and the bridge from a run-time DType to a template parameter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace nearhop {

/// The 16-bit types can be stored and copied. No operator computes on them.
enum class DType : std::uint8_t { kBool, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

std::string to_string(DType dtype);
std::size_t size_of(DType dtype);
bool is_floating(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::kInt64;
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

[[noreturn]] void throw_unsupported(DType dtype, const char* expected);

/// Each dispatch_* calls `body.template operator()<T>()` with the C++ type of `dtype`.
template <class Body>
decltype(auto) dispatch_float(DType dtype, Body body) {
  if (dtype == DType::kFloat32) return body.template operator()<float>();
  if (dtype == DType::kFloat64) return body.template operator()<double>();
  throw_unsupported(dtype, "float32 or float64");
}

template <class Body>
decltype(auto) dispatch_index(DType dtype, Body body) {
  if (dtype == DType::kInt32) return body.template operator()<std::int32_t>();
  if (dtype == DType::kInt64) return body.template operator()<std::int64_t>();
  throw_unsupported(dtype, "int32 or int64");
}

template <class Body>
decltype(auto) dispatch_any(DType dtype, Body body) {
  if (dtype == DType::kBool) return body.template operator()<bool>();
  return is_floating(dtype) ? dispatch_float(dtype, body) : dispatch_index(dtype, body);
}

/// For code that moves elements without reading them: T is an unsigned integer of their size.
template <class Body>
decltype(auto) dispatch_bits(DType dtype, Body body) {
  switch (size_of(dtype)) {
    case 1:
      return body.template operator()<std::uint8_t>();
    case 2:
      return body.template operator()<std::uint16_t>();
    case 4:
      return body.template operator()<std::uint32_t>();
    default:
      return body.template operator()<std::uint64_t>();
  }
}

}  // namespace nearhop
