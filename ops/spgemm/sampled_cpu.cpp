// The entries of a product that lie on a given pattern: for masks, and for spgemm_values().
//
// Only the wanted columns' slots are cleared and read. Other products land in slots that nobody
// reads, which is cheaper than testing for them. A row of b that is much longer than the wanted
// row is searched instead of read, so a hub costs no more than the pattern asks of it.
#include <nearhop/ops/spgemm/factors.h>
#include <nearhop/ops/spgemm/multiplier.h>
#include <nearhop/ops/spgemm/numbering.h>

namespace nearhop::cpu {
namespace {

// In multiply-adds.
constexpr std::int64_t kSearchCost = 32;

using Columns = std::span<const NodeId>;

// A slot for every column.
class DenseSlots {
 public:
  DenseSlots(const Context& /*context*/, std::int64_t columns) : columns_(columns) {}

  /// Returns the number of slots.
  std::int64_t assign(Columns /*wanted*/) const { return columns_; }
  std::int64_t operator()(NodeId column) const { return column; }

 private:
  std::int64_t columns_;
};

// A slot for each wanted column, and slot 0 for all others.
class HashSlots {
 public:
  HashSlots(const Context& context, std::int64_t /*columns*/) : numbering_(context) {}

  std::int64_t assign(Columns wanted) {
    numbering_.reset(std::ssize(wanted));
    for (const NodeId column : wanted) numbering_.add(column);
    return numbering_.size() + 1;
  }
  std::int64_t operator()(NodeId column) const {
    return numbering_.find(column) - Numbering::kAbsent;
  }

 private:
  Numbering numbering_;
};

template <class T, class Slots>
class SampledRows final : public RowSource<T> {
 public:
  SampledRows(const Context& context, const SpgemmOperands& operands, const Structure& pattern)
      : factors_(operands),
        pattern_(pattern),
        slots_(context, factors_.b.num_src),
        sums_(context),
        reached_(context),
        scratch_(context) {}

  /// The pattern's columns that some path reaches, once each.
  Row<T> row(std::int64_t dst, bool with_weights) override {
    const Columns wanted = pattern_.row(dst);
    const Entries<T> out = scratch_.reserve(std::ssize(wanted), with_weights);
    accumulate<true>(dst, wanted);
    std::int64_t size = 0;
    for (const NodeId column : wanted) {
      const std::int64_t slot = slots_(column);
      out.src[size] = column;
      if (with_weights) out.weight[size] = sums_[slot];
      size += std::exchange(reached_[slot], 0);
    }
    return {out, size};
  }

  /// Writes the row's part of `out`, which has a value for each edge of the pattern.
  void write_values(std::int64_t dst, T* out) {
    const Columns wanted = pattern_.row(dst);
    accumulate<false>(dst, wanted);
    out += pattern_.offsets[dst];
    for (const NodeId column : wanted) *out++ = sums_[slots_(column)];
  }

 private:
  template <bool kNotesReached>
  void accumulate(std::int64_t dst, Columns wanted) {
    if (wanted.empty()) return;
    const std::int64_t num_slots = slots_.assign(wanted);
    T* const sums = sums_.reserve(num_slots);
    std::uint8_t* const reached = kNotesReached ? reached_.reserve(num_slots) : nullptr;
    // Even the unread slots start from zero: stray bits could be denormals, which are slow to add.
    for (; num_ready_ < num_slots; ++num_ready_) sums[num_ready_] = 0;
    for (const NodeId column : wanted) {
      const std::int64_t slot = slots_(column);
      sums[slot] = 0;
      if constexpr (kNotesReached) reached[slot] = 0;
    }
    const auto add = [&slots = slots_, sums, reached](NodeId column, T product) {
      const std::int64_t slot = slots(column);
      sums[slot] += product;
      if (kNotesReached) reached[slot] = 1;
    };
    for (std::int64_t e = factors_.a.offsets[dst]; e < factors_.a.offsets[dst + 1]; ++e) {
      if (factors_.b.degree(factors_.a.src[e]) <= kSearchCost * std::ssize(wanted)) {
        factors_.expand(e, add);
      } else {
        search(e, wanted, add);
      }
    }
  }

  // As Factors::expand(), for the wanted columns alone.
  template <class Add>
  void search(std::int64_t e, Columns wanted, const Add& add) const {
    const Factors<T>& f = factors_;
    const NodeId* next = f.b.src + f.b.offsets[f.a.src[e]];
    const NodeId* const end = next + f.b.degree(f.a.src[e]);
    for (const NodeId column : wanted) {
      for (next = gallop(next, end, column); next != end && *next == column; ++next) {
        add(column, f.a_at(e) * f.b_at(next - f.b.src));
      }
    }
  }

  Factors<T> factors_;
  CsrView pattern_;
  Slots slots_;
  Scratch<T> sums_;
  Scratch<std::uint8_t> reached_;
  std::int64_t num_ready_ = 0;
  EntryScratch<T> scratch_;
};

bool affords_dense_slots(const SpgemmOperands& operands, const Workload& work) {
  return affords_dense_rows(work.total(), operands.b->num_src(), work.num_workers());
}

template <class T, class Slots>
void write_values(const Context& context, const SpgemmValuesArgs& args, const Workload& work) {
  const auto drain = [&](TaskQueue& queue) {
    SampledRows<T, Slots> rows(context, args.operands, *args.pattern);
    while (const auto task = queue.next()) {
      const auto [begin, end] = work.task(*task);
      for (std::int64_t dst = begin; dst < end; ++dst) {
        rows.write_values(dst, static_cast<T*>(args.out));
      }
    }
  };
  run_workers(work.num_tasks(), std::cref(drain), work.num_workers());
}

}  // namespace

Workload sampled_work(const Context& context, const SpgemmOperands& operands,
                      const Structure& pattern) {
  const CsrView a(*operands.a);
  const CsrView b(*operands.b);
  const auto work_of = [a, b, wanted = CsrView(pattern)](std::int64_t dst) {
    const std::int64_t search = kSearchCost * wanted.degree(dst);
    std::int64_t work = wanted.degree(dst);
    for (const NodeId middle : a.row(dst)) work += std::min(b.degree(middle), search);
    return work;
  };
  return {context, a.num_dst, 2 * a.typical_degree(), work_of};
}

template <class T>
MakeRowSource<T> masked_rows(const Context& context, const SpgemmArgs& args, const Workload& work) {
  const bool is_dense = args.accumulator ? args.accumulator == RowAccumulator::kDense
                                         : affords_dense_slots(args.operands, work);
  return [context, &args, is_dense]() -> std::unique_ptr<RowSource<T>> {
    if (is_dense) {
      return std::make_unique<SampledRows<T, DenseSlots>>(context, args.operands, *args.mask);
    }
    return std::make_unique<SampledRows<T, HashSlots>>(context, args.operands, *args.mask);
  };
}

template MakeRowSource<float> masked_rows(const Context&, const SpgemmArgs&, const Workload&);
template MakeRowSource<double> masked_rows(const Context&, const SpgemmArgs&, const Workload&);

void spgemm_values(const Context& context, const SpgemmValuesArgs& args) {
  const Workload work = sampled_work(context, args.operands, *args.pattern);
  dispatch_float(args.operands.dtype, [&]<class T>() {
    if (affords_dense_slots(args.operands, work)) {
      write_values<T, DenseSlots>(context, args, work);
    } else {
      write_values<T, HashSlots>(context, args, work);
    }
  });
}

}  // namespace nearhop::cpu
