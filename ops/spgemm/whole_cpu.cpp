// Whole rows of a product, each by the accumulator that suits it.
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/spgemm/hash_rows.h>
#include <nearhop/ops/spgemm/multiplier.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/spgemm/whole_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/spgemm/dense_rows-inl.h>
#include <nearhop/ops/spgemm/short_rows-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// The most products in a short row. Over few columns, dense rows have next to nothing to read out.
template <class T>
std::int64_t short_limit(const SpgemmOperands& operands) {
  const bool is_narrow = operands.b->num_src() <= DenseRows<T>::kGroup;
  return is_narrow ? kBlock : ShortRows<T>::kMostProducts;
}

template <class T>
class WholeRows final : public RowSource<T> {
 public:
  /// Without `b_bits`, no row is dense.
  WholeRows(const Context& context, const SpgemmArgs& args, const Workload& work,
            const RowBits* b_bits)
      : factors_(args.operands),
        work_(work),
        is_forced_(args.accumulator.has_value()),
        short_limit_(short_limit<T>(args.operands)),
        short_(factors_, work),
        hash_(context, factors_),
        scratch_(context) {
    if (b_bits != nullptr) dense_ = std::make_unique<DenseRows<T>>(context, factors_, *b_bits);
  }

  void count(RowRange rows, std::int64_t* sizes) override {
    for (RowRange piece{}; rows.begin < rows.end; rows.begin = piece.end) {
      piece = first_piece(rows);
      const std::int64_t dst = piece.begin;
      if (is_short(dst)) {
        short_.count(piece, sizes);
      } else {
        *sizes =
            is_dense(dst) ? dense_->count(dst, work_.of(dst)) : hash_.count(dst, most_entries(dst));
      }
      sizes += piece.end - piece.begin;
    }
  }

  void write(RowRange rows, Entries<T> out) override {
    for (RowRange piece{}; rows.begin < rows.end; rows.begin = piece.end) {
      piece = first_piece(rows);
      out = out + multiply(piece, out);
    }
  }

  std::int64_t make(RowRange rows, bool with_weights, EntryScratch<T>& stage,
                    std::int64_t* sizes) override {
    std::int64_t most = kRowSlack;
    for (std::int64_t dst = rows.begin; dst < rows.end; ++dst) most += most_entries(dst);
    const Entries<T> out = stage.reserve(most, with_weights);
    std::int64_t total = 0;
    for (RowRange piece{}; rows.begin < rows.end; rows.begin = piece.end) {
      piece = first_piece(rows);
      total += * sizes = multiply(piece, out + total);
      if (is_short(piece.begin)) short_.sizes_written(piece, sizes);
      sizes += piece.end - piece.begin;
    }
    return total;
  }

  Row<T> row(std::int64_t dst, bool with_weights) override {
    const Entries<T> out = scratch_.reserve(most_entries(dst) + kRowSlack, with_weights);
    return {out, multiply({dst, dst + 1}, out)};
  }

 private:
  std::int64_t most_entries(std::int64_t dst) const {
    return std::min(work_.of(dst), factors_.b.num_src);
  }

  // A batch of short rows, or one long row.
  RowRange first_piece(RowRange rows) const {
    return is_short(rows.begin) ? short_.batch(rows, short_limit_)
                                : RowRange{rows.begin, rows.begin + 1};
  }

  bool is_short(std::int64_t dst) const { return !is_forced_ && work_.of(dst) <= short_limit_; }

  // While reading the flags between the row's first and last column costs less than hashing would.
  bool is_dense(std::int64_t dst) const {
    if (dense_ == nullptr) return false;
    constexpr std::int64_t kStepsPerProduct = 4;
    const auto is_narrow = [&](std::int64_t columns) {
      return columns / (kStepsPerProduct * DenseRows<T>::kColumnsPerStep) <= work_.of(dst);
    };
    if (is_forced_ || is_narrow(factors_.b.num_src)) return true;
    std::int64_t lowest = kMaxNodes;
    std::int64_t highest = 0;
    for (const NodeId middle : factors_.a.row(dst)) {
      const auto columns = factors_.b.row(middle);
      if (columns.empty()) continue;
      lowest = std::min<std::int64_t>(lowest, columns.front());
      highest = std::max<std::int64_t>(highest, columns.back());
    }
    return is_narrow(highest - lowest);
  }

  std::int64_t multiply(RowRange piece, Entries<T> out) {
    return out.weight != nullptr ? multiply<true>(piece, out) : multiply<false>(piece, out);
  }

  template <bool kWeights>
  std::int64_t multiply(RowRange piece, Entries<T> out) {
    const std::int64_t dst = piece.begin;
    if (is_short(dst)) return short_.template write<kWeights>(piece, out);
    if (is_dense(dst)) return dense_->template write<kWeights>(dst, work_.of(dst), out);
    return hash_.write(dst, most_entries(dst), out);
  }

  Factors<T> factors_;
  const Workload& work_;
  bool is_forced_;
  std::int64_t short_limit_;
  ShortRows<T> short_;
  std::unique_ptr<DenseRows<T>> dense_;
  HashRows<T> hash_;
  EntryScratch<T> scratch_;
};

// Dense rows need all of b as bits, and arrays as long as its rows. The long rows must repay both.
template <class T>
bool uses_dense_rows(const SpgemmArgs& args, const Workload& work) {
  if (args.accumulator) return args.accumulator == RowAccumulator::kDense;
  const std::int64_t limit = short_limit<T>(args.operands);
  const std::int64_t long_work = parallel_reduce(
      work.num_rows(), grain_for(1), std::int64_t{0}, [&](std::int64_t begin, std::int64_t end) {
        std::int64_t total = 0;
        for (std::int64_t dst = begin; dst < end; ++dst) {
          total += work.of(dst) > limit ? work.of(dst) : 0;
        }
        return total;
      });
  const Structure& b = *args.operands.b;
  return long_work > (b.num_edges() + b.num_dst()) / 4 &&
         affords_dense_rows(long_work, b.num_src(), work.num_workers());
}

template <class T>
MakeRowSource<T> whole_rows_typed(const Context& context, const SpgemmArgs& args,
                                  const Workload& work) {
  std::shared_ptr<const RowBits> b_bits;
  if (uses_dense_rows<T>(args, work)) {
    b_bits = std::make_shared<const RowBits>(context, CsrView(*args.operands.b));
  }
  return [context, &args, &work, b_bits] {
    return std::make_unique<WholeRows<T>>(context, args, work, b_bits.get());
  };
}

}  // namespace

MakeRowSource<float> whole_rows_f32(const Context& context, const SpgemmArgs& args,
                                    const Workload& work) {
  return whole_rows_typed<float>(context, args, work);
}

MakeRowSource<double> whole_rows_f64(const Context& context, const SpgemmArgs& args,
                                     const Workload& work) {
  return whole_rows_typed<double>(context, args, work);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(whole_rows_f32);
HWY_EXPORT(whole_rows_f64);

Workload whole_work(const Context& context, const SpgemmOperands& operands) {
  const CsrView a(*operands.a);
  const CsrView b(*operands.b);
  return {context, a.num_dst, 2 * a.typical_degree(), [a, b](std::int64_t dst) {
            std::int64_t products = 0;
            for (const NodeId middle : a.row(dst)) products += b.degree(middle);
            return products;
          }};
}

template <class T>
MakeRowSource<T> whole_rows(const Context& context, const SpgemmArgs& args, const Workload& work) {
  if constexpr (std::is_same_v<T, float>) {
    return HWY_DYNAMIC_DISPATCH(whole_rows_f32)(context, args, work);
  } else {
    return HWY_DYNAMIC_DISPATCH(whole_rows_f64)(context, args, work);
  }
}

template MakeRowSource<float> whole_rows(const Context&, const SpgemmArgs&, const Workload&);
template MakeRowSource<double> whole_rows(const Context&, const SpgemmArgs&, const Workload&);

}  // namespace nearhop::cpu
#endif
