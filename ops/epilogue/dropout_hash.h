// Internal: whether an element is dropped is a hash of the key and its row-major position. So the
// mask is the same for every tiling, thread count and device, and is never stored.
#pragma once

#include <cstdint>

namespace nearhop::dropout_hash {

inline constexpr unsigned kBits = 24;  // as many as a float holds exactly
inline constexpr std::uint32_t kFirstFactor = 0x9E3779B1;
inline constexpr std::uint32_t kSecondFactor = 0x85EBCA6B;
inline constexpr std::uint32_t kThirdFactor = 0xC2B2AE35;

/// A key tensor holds the key, how many rows are numbered, and their numbers: see ops/share.
inline constexpr int kNumbered = 1;
inline constexpr int kFirstNumber = 2;

constexpr bool numbers_rows(const std::int64_t* key) {
  return key != nullptr && key[kNumbered] != 0;
}
/// The position of a row's first element.
constexpr std::int64_t row_position(const std::int64_t* key, std::int64_t row, std::int64_t cols) {
  return (numbers_rows(key) ? key[kFirstNumber + row] : row) * cols;
}

constexpr std::uint32_t low(std::uint64_t value) { return static_cast<std::uint32_t>(value); }

/// dropout-inl.h has the same steps for a vector of positions.
constexpr std::uint32_t draw(std::uint64_t key, std::uint64_t position) {
  std::uint32_t x = (low(position) ^ low(key)) * kFirstFactor;
  x = ((x ^ (x >> 16U)) + low(key >> 32U) + low(position >> 32U)) * kSecondFactor;
  x = (x ^ (x >> 15U)) * kThirdFactor;
  return x >> (32 - kBits);
}

/// An element stays if its draw is at least this, and is then multiplied by scale().
constexpr double threshold(double probability) { return probability * (1U << kBits); }
constexpr double scale(double probability) { return probability < 1 ? 1 / (1 - probability) : 0; }

}  // namespace nearhop::dropout_hash
