// SpGEMM on the CPU: a source of rows, the filters that the options ask for, and size bounds.
#include <nearhop/ops/spgemm/multiplier.h>
#include <nearhop/ops/spgemm/pruner.h>

namespace nearhop::cpu {
namespace {

// The rows of another source, without the columns that a mask has.
template <class T>
class RowsOutsideMask final : public RowSource<T> {
 public:
  RowsOutsideMask(std::unique_ptr<RowSource<T>> source, const Structure& mask)
      : source_(std::move(source)), mask_(mask) {}

  Row<T> row(std::int64_t dst, bool with_weights) override {
    const Row<T> whole = source_->row(dst, with_weights);
    return {whole.entries, keep_outside(mask_.row(dst), whole, whole.entries)};
  }

  std::int64_t make(RowRange rows, bool with_weights, EntryScratch<T>& stage,
                    std::int64_t* sizes) override {
    const Entries<T> first =
        stage.reserve(source_->make(rows, with_weights, stage, sizes), with_weights);
    std::int64_t kept = 0;
    for (std::int64_t dst = rows.begin, read = 0; dst < rows.end; ++dst, ++sizes) {
      const Row<T> whole{first + read, *sizes};
      read += whole.size;
      kept += * sizes = keep_outside(mask_.row(dst), whole, first + kept);
    }
    return kept;
  }

 private:
  // `out` may be the row's own place, or lie before it.
  static std::int64_t keep_outside(std::span<const NodeId> mask, Row<T> row, Entries<T> out) {
    constexpr std::int64_t kMostStepped = 32;
    const NodeId* const src = row.entries.src;
    const T* const weight = row.entries.weight;
    std::int64_t next = 0;
    std::int64_t kept = 0;
    const auto keep_until = [&](std::int64_t stop) {
      (row.entries + next).copy_to(out + kept, stop - next);
      kept += stop - next;
      next = stop;
    };
    for (const NodeId column : mask) {
      if (row.size > kMostStepped) keep_until(gallop(src + next, src + row.size, column) - src);
      for (; next < row.size && src[next] < column; ++next, ++kept) {
        out.src[kept] = src[next];
        if (weight != nullptr) out.weight[kept] = weight[next];
      }
      if (next == row.size) return kept;
      if (src[next] == column) ++next;
    }
    keep_until(row.size);
    return kept;
  }

  std::unique_ptr<RowSource<T>> source_;
  CsrView mask_;
};

template <class T>
class PrunedRows final : public RowSource<T> {
 public:
  PrunedRows(const Context& context, std::unique_ptr<RowSource<T>> source, const Pruning& pruning)
      : source_(std::move(source)), prune_(context, pruning) {}

  Row<T> row(std::int64_t dst, bool /*with_weights*/) override {
    return prune_(source_->row(dst, true));
  }

 private:
  std::unique_ptr<RowSource<T>> source_;
  Pruner<T> prune_;
};

// A row has at least the columns of the longest row of b in it. That costs one pass over the
// operands, and is close for the hubs that make most products too large.
std::int64_t least_entries(const Context& context, const SpgemmArgs& args) {
  if (args.is_sampled() || args.pruning.threshold) return 0;
  const CsrView a(*args.operands.a);
  const CsrView b(*args.operands.b);
  const auto distinct = context.scratch<NodeId>(b.num_dst);
  parallel_each(b.num_dst, b.typical_degree(), [&](std::int64_t middle) {
    NodeId count = 0;
    NodeId previous = -1;
    for (const NodeId column : b.row(middle)) {
      count += std::exchange(previous, column) != column ? 1 : 0;
    }
    distinct[middle] = count;
  });
  const auto mask = args.mask != nullptr ? std::optional(CsrView(*args.mask)) : std::nullopt;
  const auto least_in = [&](std::int64_t begin, std::int64_t end) {
    std::int64_t total = 0;
    for (std::int64_t dst = begin; dst < end; ++dst) {
      std::int64_t least = 0;
      for (const NodeId middle : a.row(dst))
        least = std::max<std::int64_t>(least, distinct[middle]);
      if (mask) least -= std::min(least, mask->degree(dst));
      total += std::min(least, args.pruning.top_k.value_or(least));
    }
    return total;
  };
  return parallel_reduce(a.num_dst, grain_for(a.typical_degree()), std::int64_t{0}, least_in);
}

template <class T>
Graph spgemm_typed(const Context& context, const SpgemmArgs& args) {
  const bool sampled = args.is_sampled();
  const Workload work = sampled ? sampled_work(context, args.operands, *args.mask)
                                : whole_work(context, args.operands);
  const MakeRowSource<T> make_rows =
      sampled ? masked_rows<T>(context, args, work) : whole_rows<T>(context, args, work);
  const auto make_filtered_rows = [&] {
    std::unique_ptr<RowSource<T>> rows = make_rows();
    if (args.complement_mask) {
      rows = std::make_unique<RowsOutsideMask<T>>(std::move(rows), *args.mask);
    }
    if (args.pruning.is_active()) {
      rows = std::make_unique<PrunedRows<T>>(context, std::move(rows), args.pruning);
    }
    return rows;
  };
  const std::int64_t most_entries = args.most_entries(work.total());
  // The rows of a small product are copied in cache.
  constexpr std::int64_t kMostStaged = 1 << 20;
  const bool counts_cheaply = !sampled && !args.pruning.is_active() && most_entries > kMostStaged;
  return assemble<T>(
      context, work,
      {.where = args.where,
       .method = counts_cheaply ? Assembly::kCountThenFill : Assembly::kStageThenJoin,
       .num_src = args.operands.b->num_src(),
       .has_weights = args.keeps_weights,
       .memory_limit = args.memory_limit,
       .most_entries = most_entries,
       .least_entries = [&] { return least_entries(context, args); }},
      make_filtered_rows);
}

}  // namespace

Graph spgemm(const Context& context, const SpgemmArgs& args) {
  return dispatch_float(args.operands.dtype,
                        [&]<class T>() { return spgemm_typed<T>(context, args); });
}

}  // namespace nearhop::cpu
