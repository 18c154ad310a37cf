// Internal: the loops of a counting sort.
//
// Under the usual defence against speculative store bypass, a load waits until the addresses of all
// earlier stores are known. A loop that loads a key and stores by it then runs one item at a time.
// So these load several items before they store any.
#pragma once

#include <array>
#include <cstdint>

namespace nearhop::cpu {

inline constexpr int kScatterBatch = 8;

/// Calls body.operator()<size>(first) on batches that cover [begin, end), in order.
template <class Body>
[[gnu::always_inline]] inline void for_each_batch(std::int64_t begin, std::int64_t end, Body body) {
  for (; begin + kScatterBatch <= end; begin += kScatterBatch) {
    body.template operator()<kScatterBatch>(begin);
  }
  for (; begin < end; ++begin) body.template operator()<1>(begin);
}

/// Adds 1 to counts[key_at(i)] for each i in [begin, end).
template <class Count, class KeyAt>
void count_keys(std::int64_t begin, std::int64_t end, Count* counts, KeyAt key_at) {
  for_each_batch(begin, end, [=]<int kSize>(std::int64_t first) {
    std::array<Count*, kSize> count{};
    for (int i = 0; i < kSize; ++i) count[i] = counts + key_at(first + i);
    for (int i = 0; i < kSize; ++i) ++*count[i];
  });
}

/// Calls place(i, cursors[key_at(i)]++) for each i in [begin, end).
template <class Cursor, class KeyAt, class Place>
void place_by_key(std::int64_t begin, std::int64_t end, Cursor* cursors, KeyAt key_at,
                  Place place) {
  for_each_batch(begin, end, [=]<int kSize>(std::int64_t first) {
    std::array<Cursor*, kSize> cursor{};
    std::array<Cursor, kSize> position{};
    for (int i = 0; i < kSize; ++i) cursor[i] = cursors + key_at(first + i);
    for (int i = 0; i < kSize; ++i) position[i] = (*cursor[i])++;
    for (int i = 0; i < kSize; ++i) place(first + i, position[i]);
  });
}

}  // namespace nearhop::cpu
