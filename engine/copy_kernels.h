// Internal: the kernels of copy.cpp.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/tensor.h>

#include <limits>

namespace nearhop {

/// Whether some values of From have no value of To near them.
template <class To, class From>
inline constexpr bool kMayNotFit = std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                                   (!std::is_integral_v<From> || sizeof(From) > sizeof(To));

template <class To, class From>
constexpr bool fits([[maybe_unused]] From value) {
  if constexpr (kIsHalf<From>) {
    return fits<To>(static_cast<float>(value));
  } else if constexpr (kMayNotFit<To, From>) {
    // The lowest value is a power of two, so both bounds are exact in From.
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::lowest());
    return value >= kLowest && value < -kLowest;
  } else {
    return true;
  }
}

/// A static_cast, which goes through float to or from a 16-bit type.
template <class To, class From>
constexpr To cast(From value) {
  if constexpr (kIsHalf<To> || kIsHalf<From>) {
    return static_cast<To>(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

[[noreturn]] void refuse_conversion(std::int64_t value, DType to);
[[noreturn]] void refuse_conversion(double value, DType to);

template <class To, class From>
To convert(From value) {
  using Shown = std::conditional_t<std::is_integral_v<From>, std::int64_t, double>;
  if (!fits<To>(value)) refuse_conversion(static_cast<Shown>(value), dtype_of<To>());
  return cast<To>(value);
}

/// Each takes tensors of one shape.
namespace cpu {
void copy(const Context& context, const Tensor& from, Tensor& to);
void fill(const Context& context, double value, Tensor& to);
void add(const Context& context, const Tensor& a, const Tensor& b, Tensor& sum);
}  // namespace cpu

namespace gpu {
void copy(const Context& context, const Tensor& from, Tensor& to);
void fill(const Context& context, double value, Tensor& to);
void add(const Context& context, const Tensor& a, const Tensor& b, Tensor& sum);
}  // namespace gpu

}  // namespace nearhop
