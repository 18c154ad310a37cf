// Internal, compiled once per SIMD target: the accumulator for rows of a few dozen products.
//
// Vectors compare every column with every other. The number of smaller ones is a product's place
// in the sorted row, and products of one column share it. Rows go through each step in batches,
// since one row alone would spend its time on mispredicted loop ends and on waiting for its stores.
#if defined(NEARHOP_OPS_SPGEMM_SHORT_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPGEMM_SHORT_ROWS_INL_H
#undef NEARHOP_OPS_SPGEMM_SHORT_ROWS_INL_H
#else
#define NEARHOP_OPS_SPGEMM_SHORT_ROWS_INL_H
#endif

#include <nearhop/graph/sorting/scatter.h>
#include <nearhop/ops/spgemm/factors.h>
#include <nearhop/ops/spgemm/pack-inl.h>
#include <nearhop/ops/spgemm/workload.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <class T>
class ShortRows {
 public:
  /// The comparisons grow with the square of this, and shrink with the width of a vector.
  static constexpr std::int64_t kMostProducts = kLanes<BlockTag<NodeId>> == kBlock ? 64 : 32;

  ShortRows(const Factors<T>& factors, const Workload& work) : factors_(factors), work_(work) {
    sorted_.fill(kVacant);
    sums_.fill(0);
  }

  /// The first of `rows`, for as long as they are that short and fit in a batch.
  RowRange batch(RowRange rows, std::int64_t most_products) const {
    std::int64_t end = rows.begin;
    for (std::int64_t slots = 0; end < rows.end && work_.of(end) <= most_products; ++end) {
      slots += round_up(work_.of(end), kBlock);
      if (slots > kBatchSlots) break;
    }
    return {rows.begin, end};
  }

  /// Counts the products that no later one shares a column with.
  void count(RowRange batch, std::int64_t* sizes) {
    gather<false>(batch);
    const NodeId* row = padded_.data();
    for (std::int64_t dst = batch.begin; dst < batch.end; ++dst) {
      const int size = static_cast<int>(work_.of(dst));
      std::int64_t distinct = 0;
      for (int lane = 0; lane < size; lane += kLanes<Nodes>) {
        const auto mine = load(kNodes, row + lane);
        auto last_alike = hn::Zero(kNodes);
        for (int block = lane / kBlock * kBlock; block < size; block += kBlock) {
          NEARHOP_UNROLL
          for (int i = 0; i < kBlock; ++i) {
            const auto is_alike = hn::Eq(mine, hn::Set(kNodes, row[block + i]));
            last_alike = hn::IfThenElse(is_alike, hn::Set(kNodes, block + i), last_alike);
          }
        }
        const auto is_last = hn::Eq(last_alike, counting_from(lane));
        distinct += hn::CountTrue(kNodes, hn::And(is_last, hn::FirstN(kNodes, size - lane)));
      }
      *sizes++ = distinct;
      row += round_up(size, kBlock);
    }
  }

  template <bool kWeights>
  std::int64_t write(RowRange batch, Entries<T> out) {
    const std::int64_t size = gather<kWeights>(batch);
    find_places(batch);
    for_each_batch(0, size, [this]<int kSize>(std::int64_t first) {
      std::array<std::int64_t, kSize> place{};
      for (int i = 0; i < kSize; ++i) place[i] = places_[first + i];
      for (int i = 0; i < kSize; ++i) {
        sorted_[place[i]] = columns_[first + i];
        if constexpr (kWeights) sums_[place[i]] += products_[first + i];
      }
    });
    std::int64_t written = 0;
    for (std::int64_t block = 0; block < size; block += kBlock) {
      const unsigned taken = entries_above(sorted_.data() + block, kVacant);
      pack(sorted_.data() + block, taken, out.src + written);
      fill_block(sorted_.data() + block, kVacant);
      if constexpr (kWeights) {
        pack(sums_.data() + block, taken, out.weight + written);
        fill_block(sums_.data() + block, T{0});
      }
      packed_[block / kBlock] = {written, taken};
      written += hwy::PopCount(taken);
    }
    packed_[ceil_div(size, kBlock)] = {written, 0};
    return written;
  }

  /// Of each row in the batch that was written last.
  void sizes_written(RowRange batch, std::int64_t* sizes) const {
    std::int64_t products = 0;
    std::int64_t before = 0;
    for (std::int64_t dst = batch.begin; dst < batch.end; ++dst) {
      products += work_.of(dst);
      const auto [written, taken] = packed_[products / kBlock];
      const std::int64_t end = written + hwy::PopCount(taken & ((1U << products % kBlock) - 1));
      *sizes++ = end - std::exchange(before, end);
    }
  }

 private:
  using Nodes = BlockTag<NodeId>;
  static constexpr Nodes kNodes{};
  static constexpr NodeId kVacant = -1;
  static constexpr NodeId kPadding = kMaxNodes;  // above every column
  static constexpr std::int64_t kBatchSlots = 512;
  static constexpr std::int64_t kAhead = 16;  // edges of a
  static constexpr int kTogether = 4;         // edges of a

  // The entries written before a block of places, and which of those places were taken.
  struct Packed {
    std::int64_t written;
    unsigned taken;
  };

  template <class U>
  using Slots = std::array<U, kBatchSlots + kBlock>;

  // Lays the products end to end, and returns their number.
  template <bool kWeights>
  std::int64_t gather(RowRange batch) {
    const Factors<T> f = factors_;
    std::int64_t size = 0;
    for (std::int64_t e = f.a.offsets[batch.begin], end = f.a.offsets[batch.end]; e < end;) {
      const std::int64_t stop = std::min(e + kTogether, end);
      if (stop - e == kTogether && gather_together<kWeights>(f, e, size)) e = stop;
      for (; e < stop; ++e) size += gather_edge<kWeights>(f, e, size);
    }
    pad_rows(batch);
    return size;
  }

  // Finds the rows of b for several edges before it stores any (see graph/sorting/scatter.h), and
  // adds their lengths to `size`. Does nothing, and returns false, unless a vector holds each.
  template <bool kWeights>
  HWY_INLINE bool gather_together(const Factors<T>& f, std::int64_t first, std::int64_t& size) {
    const BlockTag<T> d;
    const hn::Rebind<NodeId, BlockTag<T>> nodes;
    constexpr std::int64_t kWidth = kLanes<BlockTag<T>>;
    std::array<std::int64_t, kTogether> begin{};
    std::array<std::int64_t, kTogether> length{};
    std::int64_t spare = 0;  // negative if a row is too long, or too near the end of b
    NEARHOP_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      begin[i] = f.b.offsets[f.a.src[first + i]];
      length[i] = f.b.degree(f.a.src[first + i]);
      spare |= (kWidth - length[i]) | (f.b.num_edges - kWidth - begin[i]);
    }
    if (spare < 0) return false;
    NEARHOP_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      store(nodes, load(nodes, f.b.src + begin[i]), columns_.data() + size);
      if constexpr (kWeights) {
        auto product = hn::Set(d, f.a_at(first + i));
        if (f.b_weight != nullptr) product = hn::Mul(product, load(d, f.b_weight + begin[i]));
        store(d, product, products_.data() + size);
      }
      size += length[i];
    }
    for (int i = 0; i < kTogether; ++i) f.template prefetch<2, kWeights>(first + i, kAhead);
    return true;
  }

  // Returns the number of products.
  template <bool kWeights>
  HWY_INLINE std::int64_t gather_edge(const Factors<T>& f, std::int64_t e, std::int64_t place) {
    const BlockTag<T> d;
    f.template prefetch<2, kWeights>(e, kAhead);
    const std::int64_t begin = f.b.offsets[f.a.src[e]];
    const std::int64_t length = f.b.degree(f.a.src[e]);
    // A vector reads on into the next rows of b. Those lanes are overwritten or ignored.
    const std::int64_t readable = f.b.num_edges - begin;
    for (std::int64_t j = 0; j < length; j += kLanes<Nodes>) {
      store(kNodes, load(kNodes, f.b.src + begin + j, readable - j), columns_.data() + place + j);
    }
    for (std::int64_t j = 0; kWeights && j < length; j += kLanes<BlockTag<T>>) {
      auto product = hn::Set(d, f.a_at(e));
      if (f.b_weight != nullptr) {
        product = hn::Mul(product, load(d, f.b_weight + begin + j, readable - j));
      }
      store(d, product, products_.data() + place + j);
    }
    return length;
  }

  // Copies each row's columns to whole blocks of their own.
  void pad_rows(RowRange batch) {
    const NodeId* from = columns_.data();
    NodeId* to = padded_.data();
    const std::int64_t* const before = work_.before();
    for (std::int64_t dst = batch.begin; dst < batch.end; ++dst) {
      const int size = static_cast<int>(before[dst + 1] - before[dst]);
      for (int lane = 0; lane < round_up(size, kBlock); lane += kLanes<Nodes>) {
        const auto is_real = hn::Lt(counting_from(lane), hn::Set(kNodes, size));
        const auto columns = load(kNodes, from + lane);
        store(kNodes, hn::IfThenElse(is_real, columns, hn::Set(kNodes, kPadding)), to + lane);
      }
      from += size;
      to += round_up(size, kBlock);
    }
  }

  void find_places(RowRange batch) {
    const NodeId* row = padded_.data();
    int first = 0;
    const std::int64_t* const before = work_.before();
    for (std::int64_t dst = batch.begin; dst < batch.end; ++dst) {
      const int size = static_cast<int>(before[dst + 1] - before[dst]);
      for (int lane = 0; lane < size; lane += kLanes<Nodes>) {
        const auto mine = load(kNodes, row + lane);
        auto place = hn::Set(kNodes, first);
        for (int block = 0; block < size; block += kBlock / 2) {
          NEARHOP_UNROLL
          for (int i = 0; i < kBlock / 2; ++i) {
            // The sign of the difference: -1 where the other column is smaller.
            const auto difference = hn::Sub(hn::Set(kNodes, row[block + i]), mine);
            place = hn::Sub(place, hn::BroadcastSignBit(difference));
          }
        }
        store(kNodes, place, places_.data() + first + lane);
      }
      first += size;
      row += round_up(size, kBlock);
    }
  }

  Factors<T> factors_;
  const Workload& work_;
  alignas(kCacheLine) Slots<NodeId> columns_;
  Slots<NodeId> padded_;
  Slots<T> products_;
  Slots<std::int32_t> places_;
  std::array<Packed, kBatchSlots / kBlock + 1> packed_;
  // Vacant, and zero, between batches.
  Slots<NodeId> sorted_;
  Slots<T> sums_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
