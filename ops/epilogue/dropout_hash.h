// Internal: whether an element is dropped is a hash of the key and its row-major position. So the
// mask is the same for every tiling, thread count and device, and is never stored.
#pragma once

#include <cstdint>

namespace nearhop::dropout_hash {

inline constexpr unsigned kBits = 24;  // as many as a float holds exactly
inline constexpr std::uint32_t kFirstFactor = 0x9E3779B1;
inline constexpr std::uint32_t kSecondFactor = 0x85EBCA6B;
inline constexpr std::uint32_t kThirdFactor = 0xC2B2AE35;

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
