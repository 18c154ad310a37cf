#include <nearhop/graph/walks/alias.h>

#include <algorithm>

namespace nearhop {

void fill_alias_table(std::span<AliasSlot> slots, std::span<double> weights) {
  const std::int64_t count = std::ssize(slots);
  const double largest = count > 0 ? std::ranges::max(weights) : 0;
  if (largest == 0) {
    std::ranges::fill(slots, AliasSlot{0, kNoNode, kNoNode});
    return;
  }
  double total = 0;  // of shares of the largest, which cannot overflow
  for (double& weight : weights) total += weight /= largest;
  for (double& weight : weights) weight *= static_cast<double>(count) / total;
  for (AliasSlot& slot : slots) slot = {0, slot.own, slot.own};

  // Each light slot is topped up from the first heavy one, which may become light in its turn.
  std::int64_t heavy = 0;
  for (std::int64_t next = 0; next < count; ++next) {
    for (std::int64_t light = next; light <= next && weights[light] < 1; light = heavy) {
      while (heavy < count && weights[heavy] <= 1) ++heavy;
      if (heavy == count) return;  // what is left is 1, but for rounding
      slots[light].threshold = static_cast<std::uint32_t>(weights[light] * 0x1p32);
      slots[light].other = slots[heavy].own;
      weights[heavy] -= 1 - weights[light];
      weights[light] = 1;
    }
  }
}

}  // namespace nearhop
