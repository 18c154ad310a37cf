// Internal: reads short decimal numbers, eight digits at a step and with no branch on their length.
//
// Up to 15 digits and a power of ten up to 10^22 are both exact as doubles, so one division or
// product of them is correctly rounded (Clinger, 1990). Any other number goes to std::from_chars.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>

namespace nearhop {
namespace decimal {

template <class T, int kCount>
inline constexpr auto kPowersOfTen = [] {
  std::array<T, kCount> powers{1};
  for (int i = 1; i < kCount; ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

struct Digits {
  std::uint64_t value;
  int count;
};

/// Eight bytes of text, in which each digit has become its value.
inline std::uint64_t word_at(const char* text) {
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  return word ^ 0x3030303030303030;
}

/// The top bit of the first byte that was no digit, and perhaps of later bytes.
inline std::uint64_t others_in(std::uint64_t word) {
  return (word | (word + 0x7676767676767676)) & 0x8080808080808080;
}

/// Neighbours join into numbers of two digits, of four, and of eight.
inline std::uint64_t value_of(std::uint64_t word) {
  word = (word * (10U << 8U | 1U) >> 8U) & 0x00FF00FF00FF00FF;
  word = (word * (100U << 16U | 1U) >> 16U) & 0x0000FFFF0000FFFF;
  return word * (std::uint64_t{10'000} << 32U | 1U) >> 32U;
}

/// The digits at the start of a word.
inline Digits digits_in(std::uint64_t word) {
  // The bit at the top stands for a ninth byte, since counting the zeros of 0 would take a branch.
  const int count = (std::countr_zero(others_in(word) >> 7U | 1ULL << 63U) + 1) / 8;
  return {value_of(word << (32 - 4 * count) << (32 - 4 * count)), count};
}

inline Digits joined(Digits high, Digits low) {
  return {high.value * kPowersOfTen<std::uint64_t, 17>[low.count] + low.value,
          high.count + low.count};
}

/// Returns where the number ends, or null if it is not of the short kind.
inline const char* read_short(const char* at, double& value) {
  const bool is_negative = *at == '-';
  at += static_cast<int>(is_negative);
  Digits digits = digits_in(word_at(at));
  if (digits.count == 8) digits = joined(digits, digits_in(word_at(at + 8)));
  at += digits.count;
  int exponent = 0;
  if (*at == '.') {
    const Digits high = digits_in(word_at(++at));
    // All ones, and so no digits, unless the first word was full.
    const std::uint64_t unless_full = static_cast<std::uint64_t>(high.count / 8) - 1;
    const Digits fraction = joined(high, digits_in(word_at(at + 8) | unless_full));
    digits = joined(digits, fraction);
    exponent = -fraction.count;
    at += fraction.count;
  }
  if (*at == 'e' || *at == 'E') {
    const int sign = at[1] == '-' ? -1 : 1;
    at += at[1] == '-' || at[1] == '+' ? 2 : 1;
    const Digits power = digits_in(word_at(at));
    if (power.count == 0 || power.count == 8) return nullptr;
    exponent += sign * static_cast<int>(power.value);
    at += power.count;
  }
  if (digits.count == 0 || digits.count > 15 || exponent < -22 || exponent > 22) return nullptr;
  auto size = static_cast<double>(static_cast<std::int64_t>(digits.value));
  if (exponent < 0) size /= kPowersOfTen<double, 23>[-exponent];
  if (exponent > 0) size *= kPowersOfTen<double, 23>[exponent];
  value = std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) |
                                static_cast<std::uint64_t>(is_negative) << 63U);
  return at;
}

}  // namespace decimal

/// As std::from_chars, for a float or a double in a PaddedText. Returns where the number ends, or
/// null if there is none that fits.
template <class T>
const char* read_decimal(const char* begin, const char* end, T& value) {
  double wide = 0;
  const char* const stop = decimal::read_short(begin, wide);
  // Rounding a second time can go wrong only from halfway between two floats.
  const bool is_halfway =
      sizeof(T) < sizeof wide && (std::bit_cast<std::uint64_t>(wide) & 0x1FFFFFFF) == 0x10000000;
  if (stop != nullptr && stop <= end && !is_halfway) [[likely]] {
    value = static_cast<T>(wide);
    return stop;
  }
  const std::from_chars_result result = std::from_chars(begin, end, value);
  return result.ec == std::errc{} ? result.ptr : nullptr;
}

}  // namespace nearhop
