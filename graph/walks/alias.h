// Internal: weighted draws with replacement, in constant time and with one read of memory, by
// Walker's alias method.
#pragma once

#include <nearhop/graph/structure.h>

#include <cstdint>
#include <span>

namespace nearhop {

inline constexpr NodeId kNoNode = -1;

/// A slot of a table, chosen uniformly, and a coin that is independent of it.
struct Draw {
  Draw() = default;
  Draw(std::uint64_t bits, std::int64_t num_slots) {
    const __uint128_t scaled = __uint128_t{bits} * static_cast<std::uint64_t>(num_slots);
    slot = static_cast<std::int64_t>(scaled >> 64U);
    coin = static_cast<std::uint32_t>(scaled >> 32U);
  }

  std::int64_t slot = 0;
  std::uint32_t coin = 0;
};

struct AliasSlot {
  NodeId pick(std::uint32_t coin) const { return coin < threshold ? own : other; }

  std::uint32_t threshold;
  NodeId own;
  NodeId other;
};

/// Completes slots whose `own` is set, so that each is drawn in proportion to its weight. Weights
/// are finite and not negative, and are overwritten. If all are 0, every draw gives kNoNode.
void fill_alias_table(std::span<AliasSlot> slots, std::span<double> weights);

}  // namespace nearhop
