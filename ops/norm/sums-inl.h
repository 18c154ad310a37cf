// Internal, compiled once per SIMD target: two sums at once, down each column or along one row.
//
// The terms come from terms(row, col, count), which returns a Terms for up to `count` columns.
#if defined(NEARHOP_OPS_NORM_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_NORM_SUMS_INL_H
#undef NEARHOP_OPS_NORM_SUMS_INL_H
#else
#define NEARHOP_OPS_NORM_SUMS_INL_H
#endif

#include <nearhop/engine/context.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/simd/runs-inl.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// What is summed is `value`, and `value` times `factor`.
template <class T>
struct Terms {
  hn::Vec<Tag<T>> value;
  hn::Vec<Tag<T>> factor;
};

struct Sums {
  double values = 0;
  double products = 0;
};

/// The length of a row of scratch memory that can be read and written by whole vectors.
template <class T>
constexpr std::int64_t padded(std::int64_t cols) {
  return round_up(cols, kCacheLine / sizeof(T));
}

// A few rows are summed in registers at a time, so that memory is still read nearly in order.
template <class T, class GetTerms>
HWY_NOINLINE void sum_block(const GetTerms terms, std::int64_t begin, std::int64_t end,
                            std::int64_t cols, T* values, T* products) {
  constexpr std::int64_t kRowsAtOnce = 8;
  const Tag<T> d;
  for (; begin < end; begin += kRowsAtOnce) {
    const std::int64_t stop = std::min(end, begin + kRowsAtOnce);
    each_vector<T>(cols, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      auto value = hn::Zero(d);
      auto product = hn::Zero(d);
      for (std::int64_t row = begin; row < stop; ++row) {
        const Terms<T> term = terms(row, j, count);
        value = hn::Add(value, term.value);
        product = hn::MulAdd(term.value, term.factor, product);
      }
      store(d, hn::Add(load(d, values + j), value), values + j);
      store(d, hn::Add(load(d, products + j), product), products + j);
    });
  }
}

/// Blocks of rows are summed in T, and the blocks in float64. `then` gets each block's first row
/// and its end, while it is still in cache.
template <class T, class GetTerms>
Buffer<Sums> column_sums(const Context& context, std::int64_t rows, std::int64_t cols,
                         const GetTerms& terms,
                         const std::function<void(std::int64_t, std::int64_t)>& then = {}) {
  const std::int64_t block = std::clamp<std::int64_t>(grain_for(cols), 64, 1024);
  const std::int64_t ld = padded<T>(cols);
  const auto parts = context.scratch<T>(ceil_div(rows, block) * 2 * ld);
  parallel_for(rows, block, [&](std::int64_t begin, std::int64_t end) {
    T* const part = parts.data() + begin / block * 2 * ld;
    std::fill_n(part, 2 * ld, T{0});
    sum_block(terms, begin, end, cols, part, part + ld);
    if (then) then(begin, end);
  });
  auto sums = context.scratch<Sums>(cols);
  std::ranges::fill(sums, Sums{});
  for (const T* part = parts.begin(); part != parts.end(); part += 2 * ld) {
    for (std::int64_t j = 0; j < cols; ++j) {
      sums[j].values += part[j];
      sums[j].products += part[ld + j];
    }
  }
  return sums;
}

/// The sums along a row, whose lanes are still to be added up.
template <class T>
struct LaneSums {
  hn::Vec<Tag<T>> values;
  hn::Vec<Tag<T>> products;
};

template <class T, class GetTerms>
HWY_INLINE LaneSums<T> lane_sums(std::int64_t row, std::int64_t cols, const GetTerms& terms) {
  const Tag<T> d;
  auto value = hn::Zero(d);
  auto product = hn::Zero(d);
  // A wide row is summed in several chains, since each addition waits for the one before it.
  constexpr int kChains = 4;
  constexpr std::int64_t kStep = kChains * kLanes<Tag<T>>;
  std::int64_t col = 0;
  if (cols >= 2 * kStep) {
    std::array<LaneSums<T>, kChains> chains;
    chains.fill({value, product});
    for (; col + kStep <= cols; col += kStep) {
      NEARHOP_UNROLL for (int i = 0; i < kChains; ++i) {
        const Terms<T> term = terms(row, col + i * kLanes<Tag<T>>, kLanes<Tag<T>>);
        chains[i] = {hn::Add(chains[i].values, term.value),
                     hn::MulAdd(term.value, term.factor, chains[i].products)};
      }
    }
    NEARHOP_UNROLL for (const LaneSums<T>& chain : chains) {
      value = hn::Add(value, chain.values);
      product = hn::Add(product, chain.products);
    }
  }
  each_vector<T>(
      cols - col, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        const Terms<T> term = terms(row, col + j, count);
        const auto is_inside = hn::FirstN(d, count);
        value = hn::Add(value, hn::IfThenElseZero(is_inside, term.value));
        product = hn::IfThenElse(is_inside, hn::MulAdd(term.value, term.factor, product), product);
      });
  return {value, product};
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
