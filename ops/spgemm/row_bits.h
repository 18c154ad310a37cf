// Internal: the rows of a structure as the nonzero words of a bitmap.
//
// A union of rows then takes one step per word instead of one per entry, and no step waits for the
// one before it to store the same word. A crowded row is kept as the whole bitmap, for vectors.
#pragma once

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/spgemm/factors.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace nearhop::cpu {

class RowBits {
 public:
  static constexpr std::uint32_t kColumnsPerWord = 32;

  struct Word {
    /// `bitmap` has 16 columns to an element, which is how vectors read it.
    void set_in(std::uint16_t* bitmap) const {
      static_assert(std::endian::native == std::endian::little);
      std::uint32_t bits = 0;
      std::memcpy(&bits, bitmap + 2 * std::size_t{index}, sizeof(bits));
      bits |= columns;
      std::memcpy(bitmap + 2 * std::size_t{index}, &bits, sizeof(bits));
    }

    std::uint32_t index;
    std::uint32_t columns;
  };

  /// A whole bitmap is padded to a multiple of this.
  static constexpr std::int64_t kBytesPerStep = 32;

  RowBits(const Context& context, const CsrView& csr)
      : bitmap_bytes_(round_up(ceil_div(csr.num_src, 8), kBytesPerStep)),
        offsets_(csr.offsets),
        words_(context.scratch<Word>(csr.num_edges)),
        sizes_(context.scratch<std::int32_t>(csr.num_dst)) {
    const auto compress_rows = [&](std::int64_t begin, std::int64_t end) {
      std::int64_t total = 0;
      for (std::int64_t dst = begin; dst < end; ++dst) {
        total += sizes_[dst] = compress(csr.row(dst), words_.data() + offsets_[dst]);
        if (is_crowded(sizes_[dst], csr.degree(dst))) store_whole(dst, csr.row(dst));
      }
      return total;
    };
    const std::int64_t num_words = parallel_reduce(csr.num_dst, grain_for(4 * csr.typical_degree()),
                                                   std::int64_t{0}, compress_rows);
    words_per_edge_ = static_cast<double>(num_words) / static_cast<double>(csr.num_edges + 1);
  }

  double words_per_edge() const { return words_per_edge_; }

  std::int64_t bitmap_bytes() const { return bitmap_bytes_; }

  bool is_whole(std::int64_t dst) const { return sizes_[dst] == kWhole; }
  const std::uint8_t* bitmap(std::int64_t dst) const {
    return reinterpret_cast<const std::uint8_t*>(words_.data() + offsets_[dst]);
  }

  /// Of a row that is not whole, in increasing order.
  std::span<const Word> row(std::int64_t dst) const {
    return {words_.data() + offsets_[dst], static_cast<std::size_t>(sizes_[dst])};
  }

  /// Asks for where row `later` lies, and for the start of row `sooner`.
  [[gnu::always_inline]] void prefetch(std::int64_t later, std::int64_t sooner) const {
    __builtin_prefetch(offsets_ + later);
    __builtin_prefetch(sizes_.data() + later);
    prefetch_lines<8>(words_.data() + offsets_[sooner]);
  }

 private:
  static constexpr std::int32_t kWhole = -1;

  // The bitmap must take no more steps than the words, and fit in the room that they have.
  bool is_crowded(std::int64_t num_words, std::int64_t degree) const {
    return degree > 0 && num_words * kBytesPerStep >= bitmap_bytes_ &&
           degree * std::int64_t{sizeof(Word)} >= bitmap_bytes_;
  }

  void store_whole(std::int64_t dst, std::span<const NodeId> row) {
    auto* const bytes = reinterpret_cast<std::uint8_t*>(words_.data() + offsets_[dst]);
    std::fill_n(bytes, bitmap_bytes_, 0);
    for (const NodeId column : row) bytes[column / 8] |= 1U << (column % 8);
    sizes_[dst] = kWhole;
  }

  // Without branches: each column rewrites the current word.
  static std::int32_t compress(std::span<const NodeId> row, Word* out) {
    std::int32_t size = 0;
    Word word{.index = ~0U, .columns = 0};
    for (const std::uint32_t column : row) {
      const std::uint32_t is_new = column / kColumnsPerWord != word.index ? 1 : 0;
      size += static_cast<std::int32_t>(is_new);
      word = {.index = column / kColumnsPerWord,
              .columns = (word.columns & (is_new - 1)) | 1U << (column % kColumnsPerWord)};
      out[size - 1] = word;
    }
    return size;
  }

  std::int64_t bitmap_bytes_;
  // A row's words start where its edges do, which saves a pass to count them.
  const std::int64_t* offsets_;
  Buffer<Word> words_;
  Buffer<std::int32_t> sizes_;
  double words_per_edge_ = 0;
};

}  // namespace nearhop::cpu
