// Internal, compiled once per SIMD target: the accumulator with a slot for every column.
//
// A bit marks each column that is in use, and a flag each group of 256. Reading flags and bits out
// in order gives a sorted row with no sorting, and clears them for the next row.
#if defined(NEARHOP_OPS_SPGEMM_DENSE_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPGEMM_DENSE_ROWS_INL_H
#undef NEARHOP_OPS_SPGEMM_DENSE_ROWS_INL_H
#else
#define NEARHOP_OPS_SPGEMM_DENSE_ROWS_INL_H
#endif

#include <nearhop/ops/spgemm/factors.h>
#include <nearhop/ops/spgemm/pack-inl.h>
#include <nearhop/ops/spgemm/row_bits.h>

#include <cstring>
#include <numeric>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <class T>
class DenseRows {
 public:
  /// The columns that share a flag, and those whose flags are read in one step.
  static constexpr std::int64_t kGroup = kBlock * kBlock;
  static constexpr std::int64_t kColumnsPerStep = kBlock * kGroup;

  DenseRows(const Context& context, const Factors<T>& factors, const RowBits& b)
      : context_(context),
        factors_(factors),
        b_(b),
        num_groups_(ceil_div(factors.b.num_src, kGroup)),
        marks_(zeros<std::uint16_t>(num_groups_ * kBlock)),
        flags_(zeros<std::uint8_t>(num_groups_ + kBlock)),
        groups_(context.scratch<std::int32_t>(num_groups_ + kBlock)),
        blocks_(context) {}

  std::int64_t count(std::int64_t dst, std::int64_t products) {
    std::int64_t size = 0;
    for (const std::int32_t group : mark_columns(dst, products)) {
      std::uint16_t* const marks = marks_.data() + group * kBlock;
      std::array<std::uint64_t, kBlock / 4> words;
      std::memcpy(words.data(), marks, sizeof(words));
      for (const std::uint64_t word : words) size += hwy::PopCount(word);
      fill_block<std::uint16_t>(marks, 0);
    }
    return size;
  }

  template <bool kWeights>
  std::int64_t write(std::int64_t dst, std::int64_t products, Entries<T> out) {
    if constexpr (kWeights) add_products(dst);
    std::uint16_t* const marks = marks_.data();
    T* const sums = sums_.data();
    std::int64_t size = 0;
    for (const std::int32_t block : marked_blocks(mark_columns(dst, products))) {
      const unsigned chosen = std::exchange(marks[block], 0);
      const NodeId first = block * kBlock;
      pack_positions(first, chosen, out.src + size);
      if constexpr (kWeights) {
        pack(sums + first, chosen, out.weight + size);
        fill_block(sums + first, T{0});
      }
      size += hwy::PopCount(chosen);
    }
    return size;
  }

 private:
  static constexpr std::uint32_t kWordsPerGroup = kGroup / RowBits::kColumnsPerWord;
  static constexpr std::int64_t kAhead = 4;  // edges of a

  template <class U>
  Buffer<U> zeros(std::int64_t size) const {
    Buffer<U> buffer = context_.scratch<U>(size);
    std::ranges::fill(buffer, U{0});
    return buffer;
  }

  // Returns, in order, groups that include all those with marks.
  std::span<const std::int32_t> mark_columns(std::int64_t dst, std::int64_t products) {
    // Where most groups will be hit, reading them all costs less than flagging them.
    if (static_cast<double>(products) * b_.words_per_edge() >=
        static_cast<double>(2 * num_groups_)) {
      mark<false>(dst);
      std::iota(groups_.data(), groups_.data() + num_groups_, 0);
      return {groups_.data(), groups_.data() + num_groups_};
    }
    const auto [lowest, highest] = mark<true>(dst);
    std::uint8_t* const flags = flags_.data();
    std::int32_t* next = groups_.data();
    for (std::int32_t group = lowest / kBlock * kBlock; group <= highest; group += kBlock) {
      next = pack_set_flags(flags, group, next);
      fill_block<std::uint8_t>(flags + group, 0);
    }
    return {groups_.data(), next};
  }

  // With kFlags, returns the lowest and the highest group that it flagged.
  template <bool kFlags>
  std::pair<std::int32_t, std::int32_t> mark(std::int64_t dst) {
    const Factors<T> f = factors_;
    std::uint16_t* const marks = marks_.data();
    std::uint8_t* const flags = flags_.data();
    std::uint32_t lowest = kMaxNodes;
    std::uint32_t highest = 0;
    bool has_whole_row = false;
    const std::int64_t end = f.a.offsets[dst + 1];
    for (std::int64_t e = f.a.offsets[dst]; e < end; ++e) {
      if (f.b_outgrows_cache) b_.prefetch(f.upcoming(e, 2 * kAhead), f.upcoming(e, kAhead));
      if (b_.is_whole(f.a.src[e])) {
        mark_all(b_.bitmap(f.a.src[e]));
        has_whole_row = true;
        continue;
      }
      const auto row = b_.row(f.a.src[e]);
      for (const RowBits::Word word : row) {
        word.set_in(marks);
        if constexpr (kFlags) flags[word.index / kWordsPerGroup] = 1;
      }
      if (!kFlags || row.empty()) continue;
      lowest = std::min(lowest, row.front().index);
      highest = std::max(highest, row.back().index);
    }
    if (kFlags && has_whole_row) {
      std::fill_n(flags, num_groups_, 1);
      return {0, num_groups_ - 1};
    }
    return {lowest / kWordsPerGroup, highest / kWordsPerGroup};
  }

  HWY_INLINE void mark_all(const std::uint8_t* bitmap) {
    const hn::CappedTag<std::uint8_t, RowBits::kBytesPerStep> d;
    auto* const marks = reinterpret_cast<std::uint8_t*>(marks_.data());
    for (std::int64_t i = 0, end = b_.bitmap_bytes(); i < end; i += kLanes<decltype(d)>) {
      store(d, hn::Or(load(d, marks + i), load(d, bitmap + i)), marks + i);
    }
  }

  std::span<const std::int32_t> marked_blocks(std::span<const std::int32_t> groups) {
    const std::uint16_t* const marks = marks_.data();
    std::int32_t* const first = blocks_.reserve(std::ssize(groups) * kBlock);
    std::int32_t* next = first;
    for (const std::int32_t group : groups) next = pack_set_flags(marks, group * kBlock, next);
    return {first, next};
  }

  void add_products(std::int64_t dst) {
    if (sums_.size() == 0) sums_ = zeros<T>(round_up(factors_.b.num_src, kBlock));
    const Factors<T> f = factors_;
    T* const sums = sums_.data();
    for (std::int64_t e = f.a.offsets[dst]; e < f.a.offsets[dst + 1]; ++e) {
      f.template prefetch<4, true>(e, kAhead);
      f.expand(e, [sums](NodeId column, T product) { sums[column] += product; });
    }
  }

  Context context_;
  Factors<T> factors_;
  const RowBits& b_;
  std::int64_t num_groups_;
  // All zero between rows.
  Buffer<std::uint16_t> marks_;
  Buffer<std::uint8_t> flags_;
  Buffer<T> sums_;
  // Lists of what is in use.
  Buffer<std::int32_t> groups_;
  Scratch<std::int32_t> blocks_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
