// Internal: numbers nodes 0, 1, 2... as they are met, so that values for a few nodes of a huge
// graph fit in a short array. A hash table with linear probing.
#pragma once

#include <nearhop/ops/spgemm/rows.h>

#include <cstdint>
#include <span>

namespace nearhop {

class Numbering {
 public:
  static constexpr std::int32_t kAbsent = -1;

  struct Entry {
    NodeId node;
    std::int32_t number;
  };

  explicit Numbering(const Context& context) : table_(context), met_(context), spare_(context) {}

  /// Forgets every node, and makes room for `capacity`. Takes time in proportion to that alone.
  void reset(std::int64_t capacity);
  /// Makes room for `capacity` nodes in all.
  void reserve(std::int64_t capacity) {
    if (capacity > capacity_) rebuild(capacity);
  }

  std::int64_t size() const { return size_; }
  NodeId node(std::int64_t number) const { return met_[number].node; }

  /// A new node gets the number size(). There must be room for it.
  std::int32_t add(NodeId node) {
    Entry& slot = slot_for(node);
    if (slot.node == kAbsent) {
      slot = {node, static_cast<std::int32_t>(size_)};
      met_[size_++] = slot;
    }
    return slot.number;
  }

  std::int32_t find(NodeId node) const { return slot_for(node).number; }

  /// In increasing order of node. Only reset() may follow.
  std::span<const Entry> sort();

 private:
  Entry& slot_for(NodeId node) const {
    // Fibonacci hashing: the top bits of this product spread runs and strides evenly.
    std::uint64_t index = static_cast<std::uint64_t>(node) * 0x9E3779B97F4A7C15 >> shift_;
    Entry* const table = table_.data();
    while (table[index].node != node && table[index].node != kAbsent) index = (index + 1) & mask_;
    return table[index];
  }

  void rebuild(std::int64_t capacity);

  Scratch<Entry> table_;
  Scratch<Entry> met_;
  Scratch<Entry> spare_;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = 0;
  std::uint64_t mask_ = 0;
  unsigned shift_ = 0;
};

}  // namespace nearhop
