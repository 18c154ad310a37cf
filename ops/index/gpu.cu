#include <nearhop/engine/gpu/select.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/index/kernels.h>

namespace nearhop::gpu {

void gather(const Context& context, const GatherArgs& args) {
  parallel_combine(context, {args.x.dtype, Combine::kCopy, args.count, args.out, args.x});
}

void scatter_add(const Context& context, const ScatterAddArgs& args) {
  parallel_combine(context,
                   {args.dtype, Combine::kAdd, args.count, args.total, args.total, args.x});
}

// Sorts the rows by the low half of their group's number and then, if it matters, by the high half.
GroupedRows group_rows(const Context& context, const Tensor& index, std::int64_t limit) {
  const std::int64_t count = index.numel();
  const auto* const group = index.data<std::int64_t>();
  Pairs<std::uint32_t, std::int64_t> rows(context, count);
  for (int shift = 0; shift == 0 || shift < bits_for(limit); shift += 32) {
    std::uint32_t* const keys = rows.keys.data();
    std::int64_t* const order = rows.values.data();
    for_each(context, count, [=] __device__(std::int64_t i) {
      if (shift == 0) order[i] = i;
      keys[i] = static_cast<std::uint32_t>(group[order[i]] >> shift);
    });
    sort_pairs(context, rows, std::min(bits_for(limit) - shift, 32));
  }
  const std::int64_t* const sorted = rows.values.data();
  GroupedRows grouped;
  grouped.order = Tensor::empty({{count}, DType::kInt64}, context.device());
  auto* const order = grouped.order.mutable_data<std::int64_t>();
  for_each(context, count, [=] __device__(std::int64_t i) { order[i] = sorted[i]; });
  grouped.offsets = positions_where(context, count + 1, [=] __device__(std::int64_t i) {
    return i == 0 || i == count || group[sorted[i]] != group[sorted[i - 1]];
  });
  const Tensor starts = grouped.offsets.narrow(0, 0, grouped.offsets.numel() - 1);
  grouped.numbers = permute(index, permute(grouped.order, starts));
  return grouped;
}

}  // namespace nearhop::gpu
