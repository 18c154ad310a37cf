// Internal: prefetches the operands of later tiles a few lines at a time, so that memory is busy
// while the multipliers are. In a GNN one operand is tall, and is read from memory exactly once.
#pragma once

#include <nearhop/engine/allocator.h>
#include <nearhop/engine/shape.h>
#include <nearhop/ops/matmul/block.h>

#include <algorithm>
#include <array>
#include <utility>

namespace nearhop::cpu {

class Lookahead {
 public:
  /// Adds a block to those to be fetched. There is room for two.
  void add(const Block& block) {
    std::int64_t rows = block.rows.size;
    std::int64_t cols = block.cols.size;
    if (rows <= 0 || cols <= 0) return;
    const auto item = static_cast<std::int64_t>(size_of(block.dtype));
    const std::int64_t ld = block.whole.ld;
    if (cols == ld) cols *= std::exchange(rows, 1);
    const char* const first = block.whole.row<char>(block.rows.begin * item);
    regions_[count_++] = {first + block.cols.begin * item, rows, cols * item, ld * item};
    lines_ += rows * ceil_div(cols * item, kCacheLine);
  }

  /// Paces the fetching to end after this many calls of burst().
  void spread_over(std::int64_t bursts) { per_burst_ = ceil_div(lines_, std::max(bursts, 1L)); }

  [[gnu::always_inline]] void burst() {
    for (std::int64_t left = per_burst_ * kCacheLine; left > 0 && count_ > 0;) {
      Region& region = regions_[count_ - 1];
      const std::int64_t end = std::min(offset_ + left, region.bytes);
      std::int64_t offset = offset_;
      for (; offset < end; offset += kCacheLine) __builtin_prefetch(region.row + offset, 0, 2);
      left -= offset - offset_;
      offset_ = offset;
      if (offset < region.bytes) return;
      offset_ = 0;
      if (--region.rows > 0) {
        region.row += region.stride;
      } else {
        --count_;
      }
    }
  }

 private:
  struct Region {
    const char* row;
    std::int64_t rows;
    std::int64_t bytes;
    std::int64_t stride;
  };

  std::array<Region, 2> regions_{};
  int count_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t per_burst_ = 0;
  std::int64_t offset_ = 0;
};

}  // namespace nearhop::cpu
