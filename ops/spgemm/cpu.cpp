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
    const auto [entries, size] = source_->row(dst, with_weights);
    const NodeId* const end = entries.src + size;
    const NodeId* next = entries.src;
    std::int64_t kept = 0;
    const auto keep_until = [&, all = entries](const NodeId* stop) {
      (all + (next - all.src)).copy_to(all + kept, stop - next);
      kept += stop - next;
      next = stop;
    };
    for (const NodeId column : mask_.row(dst)) {
      keep_until(gallop(next, end, column));
      if (next == end) break;
      if (*next == column) ++next;
    }
    keep_until(end);
    return {entries, kept};
  }

 private:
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
