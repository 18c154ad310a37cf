// The two 16-bit floating types. They are only stored: arithmetic on them is done in float.
//
// The conversions round to nearest even, keep infinities, NaN and subnormal values, and have no
// branch that a compiler cannot turn into a select, so loops over them are vectorised.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace nearhop {

/// The upper half of a float: its whole range, with 8 significant bits.
struct BFloat16 {
  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(rounded(std::bit_cast<std::uint32_t>(value))) {}

  constexpr operator float() const {  // NOLINT(google-explicit-constructor): it loses nothing
    return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  }

  std::uint16_t bits;

 private:
  static constexpr std::uint16_t rounded(std::uint32_t whole) {
    const bool is_nan = (whole & 0x7FFF'FFFFU) > 0x7F80'0000U;
    // A carry out of a NaN's payload would make it something else.
    const std::uint32_t upper = is_nan ? whole | 0x40'0000U : whole + 0x7FFFU + (whole >> 16U & 1U);
    return static_cast<std::uint16_t>(upper >> 16U);
  }
};

/// IEEE 754's binary16: 11 significant bits, and values up to 65,504.
struct Float16 {
  Float16() = default;
  constexpr explicit Float16(float value) : bits(rounded(std::bit_cast<std::uint32_t>(value))) {}

  constexpr operator float() const {  // NOLINT(google-explicit-constructor): it loses nothing
    const std::uint32_t size = bits & 0x7FFFU;
    const auto subnormal =
        std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    // Twice the difference of the biases takes the exponent of all ones to a float's.
    const std::uint32_t normal = (size << 13U) + (size >= kInfinity ? 2 * kRebias : kRebias);
    return std::bit_cast<float>((size < kLeastNormal ? subnormal : normal) | (bits & 0x8000U)
                                                                                 << 16U);
  }

  std::uint16_t bits;

 private:
  static constexpr std::uint32_t kLeastNormal = 0x0400;
  static constexpr std::uint32_t kInfinity = 0x7C00;
  static constexpr std::uint32_t kNan = 0x7E00;
  static constexpr std::uint32_t kRebias = (127U - 15U) << 23U;

  static constexpr std::uint16_t rounded(std::uint32_t whole) {
    const std::uint32_t size = whole & 0x7FFF'FFFFU;
    // Floats near a half are as far apart as our subnormals, so this addition does the rounding.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) -
        std::bit_cast<std::uint32_t>(0.5F);
    const std::uint32_t normal = (size - kRebias + 0xFFFU + (size >> 13U & 1U)) >> 13U;
    std::uint32_t result = normal < kInfinity ? normal : kInfinity;
    if (size < (kLeastNormal << 13U) + kRebias) result = subnormal;
    if (size > 0x7F80'0000U) result = kNan;
    return static_cast<std::uint16_t>(result | (whole >> 16U & 0x8000U));
  }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace nearhop
