// Internal: fetches scattered rows some way ahead of the loop that reads them.
#pragma once

#include <nearhop/engine/allocator.h>
#include <nearhop/ops/rows/kernels.h>

#include <algorithm>

namespace nearhop::cpu {

/// The most rows that a loop looks ahead.
inline constexpr std::int64_t kMaxRowsAhead = 64;

[[gnu::always_inline]] inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  // Without this, GCC deletes any function or lambda that does nothing but prefetch.
  asm volatile("");
}

template <class T>
[[gnu::always_inline]] inline void prefetch_row(const T* row, std::int64_t cols) {
  constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
  for (std::int64_t col = 0; col < cols - 1; col += kPerLine) prefetch(row + col);
  prefetch(row + cols - 1);
}

template <class T>
class RowsAhead {
 public:
  /// Starts on the first rows, unless the call before has.
  RowsAhead(const Rows& rows, std::int64_t count)
      : rows_(rows),
        last_(count + rows.index_beyond - 1),
        distance_(
            std::clamp<std::int64_t>(kBytesAhead / (rows.cols * sizeof(T) + 1), 1, kMaxRowsAhead)) {
    if (rows.is_scattered && rows.index_beyond == 0) start(rows, std::min(distance_, count));
  }

  /// The row to fetch while row i is in use.
  [[gnu::always_inline]] const T* operator[](std::int64_t i) const {
    return rows_.row<T>(std::min(i + distance_, last_));
  }

  [[gnu::always_inline]] void fetch(std::int64_t i) const {
    if (rows_.is_scattered) prefetch_row((*this)[i], rows_.cols);
  }

 private:
  static constexpr std::int64_t kBytesAhead = 160 * kCacheLine;

  // Out of line, since each kernel has many variants.
  [[gnu::noinline]] static void start(const Rows rows, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) prefetch_row(rows.row<T>(i), rows.cols);
  }

  Rows rows_;
  std::int64_t last_;
  std::int64_t distance_;
};

}  // namespace nearhop::cpu
