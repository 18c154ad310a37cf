#include <nearhop/ops/spgemm/numbering.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace nearhop {

void Numbering::reset(std::int64_t capacity) {
  size_ = 0;
  rebuild(capacity);
}

void Numbering::rebuild(std::int64_t capacity) {
  // Collisions cost mispredicted branches, so a table that fits in cache is kept emptier.
  const std::int64_t slots_per_node = capacity <= 4096 ? 4 : 2;
  const std::uint64_t wanted = slots_per_node * std::max<std::int64_t>(capacity, 1);
  const auto slots = static_cast<std::int64_t>(std::bit_ceil(wanted));
  capacity_ = slots / slots_per_node;
  mask_ = slots - 1;
  shift_ = std::countl_zero(mask_);
  std::fill_n(table_.reserve(slots), slots, Entry{kAbsent, kAbsent});
  for (const Entry entry : std::span(met_.reserve(capacity_), size_)) slot_for(entry.node) = entry;
}

// By radix, a byte at a time from the lowest, skipping the bytes in which all nodes agree.
std::span<const Numbering::Entry> Numbering::sort() {
  constexpr std::int64_t kFewestForRadix = 32;
  std::span from(met_.data(), size_);
  if (size_ < kFewestForRadix) {
    std::ranges::sort(from, {}, &Entry::node);
    return from;
  }
  std::span to(spare_.reserve(size_), size_);
  NodeId differing = 0;
  for (const Entry entry : from) differing |= entry.node ^ from[0].node;
  for (int shift = 0; shift < 32; shift += 8) {
    const auto digit = [shift](NodeId node) { return (node >> shift) & 0xFF; };
    if (digit(differing) == 0) continue;
    std::array<std::int32_t, 256> next{};
    for (const Entry entry : from) ++next[digit(entry.node)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    for (const Entry entry : from) to[next[digit(entry.node)]++] = entry;
    std::swap(from, to);
  }
  return from;
}

}  // namespace nearhop
