#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/builder.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/index/kernels.h>

#include <numeric>

namespace nearhop {

Graph groups_by_offsets(Tensor offsets, std::int64_t num_rows) {
  Tensor src = Tensor::zeros({{num_rows}, DType::kInt32}, offsets.device());
  return Graph(std::make_shared<const Structure>(1, std::move(offsets), std::move(src)));
}

Graph groups_by_index(const Tensor& index, std::int64_t size) {
  const auto [structure, order] =
      sort_edges(Tensor::zeros(index.spec(), index.device()), index.contiguous(), {1, size});
  return Graph(structure, {}, order);
}

NamedGroups::NamedGroups(const Tensor& index, [[maybe_unused]] std::int64_t limit) {
  if constexpr (kHasGpu) {
    if (!index.device().is_cpu()) {
      const GroupedRows grouped = gpu::group_rows(Context::current(index.device()),
                                                  index.to(DType::kInt64).contiguous(), limit);
      graph = Graph(groups_by_offsets(grouped.offsets, index.numel()).shared_structure(), {},
                    grouped.order);
      numbers = grouped.numbers;
      return;
    }
  }
  std::vector<std::int64_t> rows = index.to_vector<std::int64_t>();
  const std::int64_t largest = rows.empty() ? -1 : std::ranges::max(rows);
  std::vector<std::int64_t> named;
  if (largest < 4 * std::ssize(rows)) {
    // A few empty groups cost less than finding out which they are.
    named.resize(largest + 1);
    std::iota(named.begin(), named.end(), 0);
  } else {
    named = rows;
    std::ranges::sort(named);
    named.erase(std::ranges::unique(named).begin(), named.end());
    parallel_each(std::ssize(rows), 16, [&](std::int64_t i) {
      rows[i] = std::ranges::lower_bound(named, rows[i]) - named.begin();
    });
  }
  graph = groups_by_index(Tensor::of(rows), std::ssize(named));
  numbers = Tensor::of(named);
}

Tensor reduce_groups(const Graph& groups, const Tensor& x, Reduce reduce,
                     std::optional<DType> dtype) {
  return spmm(groups, {},
              {.weight = x, .message = Message::kEdge, .reduce = reduce, .dtype = dtype});
}

}  // namespace nearhop
